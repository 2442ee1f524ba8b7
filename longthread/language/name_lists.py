"""Word lists for finding named things. Changing one changes the graph's keys."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Capitalised or upper-case by custom, and no name of anything worth linking.
NEVER_NAMES = _words("""
january february march april may june july august september october november december jan feb mar apr jun jul aug sep
sept oct nov dec monday tuesday wednesday thursday friday saturday sunday mon tue tues wed thu thur thurs fri sat sun
mondays tuesdays wednesdays thursdays fridays saturdays sundays i im ive id ill ok okay am pm utc gmt tv lol lmao
lmfao omg btw fyi asap tbh imo idk ikr ngl brb diy faq todo ps hi hey heya hiya hello howdy bye goodbye goodnight wow
woah whoa woo woohoo yay yeah yea yep yup nope nah oh ooh ah aha aw aww ugh um uh hmm oof oops ouch phew yikes yum
gosh geez jeez dang damn bummer congrats kudos cheers thanks thank thx alright gotcha gotta gonna wanna lemme yo bro
dude god dear ha haha hehe anyways mr mrs ms dr prof sir madam miss uncle aunt auntie mom mum dad grandma grandpa true
false none null let isn aren wasn weren doesn didn haven hasn won wouldn couldn shouldn yes hm mm ohh ahh umm theyre
theyll youre youll thats whats lets heres theres hes shes meanwhile furthermore moreover additionally nevertheless
nonetheless alternatively conversely luckily fortunately unfortunately thankfully hopefully lastly firstly secondly
interestingly sadly please sorry welcome congratulations greetings doctype
""")

# Ordinary words that are likely a person or a pet when they open a sentence.
ALSO_NAMES = _words("""
amber autumn basil bill bob brook buddy carol chase cliff crystal daisy dawn dean drew faith frank ginger grace grant
hazel heather holly hunter iris ivy jack jade jasmine joy lily luna mark mason max miles nick olive pat pearl penny
pepper poppy ray rob robin rocky rose ruby sandy sue violet willow
""")

# Who or what "my ... priya" may introduce.
RELATIONS = _words("""
cousin sister brother mom mum mother dad father aunt auntie uncle niece nephew son daughter wife husband partner
girlfriend boyfriend fiance fiancee grandma grandpa grandmother grandfather friend buddy roommate flatmate neighbor
neighbour colleague coworker boss manager teacher coach dentist doctor landlord dog puppy cat kitten rabbit hamster
""")

FILE_ENDINGS = _words("""
py js ts tsx jsx json jsonl yaml yml toml ini cfg conf env md txt csv tsv sql db sh rs go java kt rb php cpp c h cs
swift html css scss vue xml pdf doc docx xls xlsx ppt pptx png jpg jpeg svg zip gz lock log ipynb com org net io dev
ai cn
""")

SURNAMES = frozenset(
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗高郑梁谢宋唐许韩邓冯曹彭曾肖田董潘袁蔡蒋余于杜叶程魏苏吕丁任卢姚沈钟姜崔谭"
    "陆范汪廖石金韦贾夏付傅方邹熊白孟秦邱侯江尹薛闫段雷龙黎史陶贺毛郝顾龚邵万覃武钱戴严欧莫孔向常汤康易乔赖文施洪辛柯"
    "庄温季章鲁葛伍俞聂樊兰殷安颜倪牛邢齐梅盛童岳祝纪舒柳阮苗凌霍裴翁甘喻宁萧詹游耿焦毕關張劉陳楊黃趙吳孫馬羅鄭謝許韓"
    "鄧馮葉蘇冉祁卞岑臧褚戚甄涂蒲靳佟隋栾屈鲍阎尤滕柴牟穆芦麦娄窦宫费卜冷席卫柏宗瞿桂佘刁鞠荆仇卓姬仲邬邝匡畅厉晏迟鄢"
    "谌奚粟蔺胥缪巫郁虞敖邸裘冼闵阚揭蒙寇苟谷桑简艾项凤禹闻翟占饶申"
)
# Surnames that are mostly ordinary words. Only the segmenter's guess at a whole name makes one count.
WORDLIKE_SURNAMES = frozenset(
    "习管左封包关车成华解连路明米花全单时司官古吉景乐党应班容门原师商房楼沙海丛边廉燕南伊蓝符"
)
DOUBLE_SURNAMES = _words("欧阳 司马 上官 诸葛 司徒 皇甫 慕容 令狐 夏侯 东方 端木 公孙")

# Characters that are common in given names.
GIVEN_NAME_CHARACTERS = frozenset(
    "伟芳娜敏静丽强磊军洋勇艳杰娟涛明超秀霞平刚桂英华玉萍红玲芬燕彬鹏辉建国文斌宇浩凯健俊帆旭宁龙林欣怡佳婷雪琳晶倩颖"
    "慧莹璐瑶晓雨子涵梓轩思远诗琪嘉豪志海波峰飞亮成东春梅兰云莲珍丹蓉薇菲萌悦妍彤萱睿泽昊博然晨阳辰航皓铭宸逸天若依语"
    "梦雅婉晴曼琴洁清淑惠美凤翠德永庆荣福祥瑞金鑫振宏鸿立新民忠义仁智毅恒哲翔楠松柏森岩川江源锋钢威坤乐安康家卫少小雯"
    "露冰月星岚青芸茜蕾莉媛馨妮娇姗珊瑾瑜璇琦玮钰昕曦晗沐沛润淼澜熙煜炜烨灿奕亦彦卓越扬致景承启程锦芷苗荷菁蕊蔚杉桐楚"
    "舒心恩慈可一凡君贤杨秋腾骏"
)

# Characters that a segmenter glues to an unknown name, and that end none.
NOT_IN_NAMES = frozenset(
    "的了是在我你您他她它们这那吗呢吧啊呀么和与跟就都也还很个有不说去来到给把被让叫养搬买卖要会想能又再才已从对向住做"
    "吃喝看问带送找开打用请帮约当最太没今昨前后上下里每真挺好"
)

# The segmenter's dictionary tags many everyday words as places or people (攀岩, 海鲜, 连衣裙), so a tag needs support:
# one of these places, a place's last character, or the characters that spell foreign names.
PLACES = _words("""
北京 上海 天津 重庆 香港 澳门 台湾 台北 高雄 河北 河南 山东 山西 湖北 湖南 广东 广西 海南 四川 云南 陕西 甘肃 青海
宁夏 新疆 西藏 辽宁 吉林 安徽 福建 江西 江苏 浙江 内蒙古 深圳 成都 武汉 西安 长沙 沈阳 大连 青岛 济南 厦门 合肥 南昌
昆明 贵阳 南宁 桂林 海口 三亚 拉萨 西宁 银川 太原 长春 宁波 无锡 佛山 东莞 珠海 汕头 洛阳 开封 烟台 威海 绍兴 嘉兴
南通 大理 丽江 敦煌 保定 唐山 大同 宜昌 襄阳 绵阳 黄山 泰山 华山 庐山 西湖 长城 故宫 长江 黄河 浦东 海淀 石家庄 哈尔滨
张家界 乌鲁木齐 呼和浩特 日本 越南 印度 瑞士 瑞典 挪威 丹麦 荷兰 希腊 埃及 冰岛 朝鲜 京都 大阪 首尔 曼谷 清迈 巴黎
伦敦 柏林 纽约 悉尼 新加坡 西班牙 葡萄牙 墨西哥 旧金山 温哥华
""")
ORGANISATIONS = _words("""
腾讯 华为 百度 京东 美团 网易 字节 滴滴 拼多多 快手 抖音 淘宝 微软 谷歌 比亚迪 中兴 顺丰 携程 清华 北大 复旦 浙大
""")
PLACE_ENDINGS = frozenset("州京国洲省市县")
LONG_PLACE_ENDINGS = frozenset("山河江湖海岛湾沟峡原镇村区城寺宫园院馆路街桥门关港堡学台行司团")
TRANSLITERATING = frozenset(
    "阿埃艾爱安奥澳巴拜班邦保贝本比彼波伯勃博布查达大戴丹道德登迪蒂典丁顿多俄厄恩尔法凡菲芬佛夫弗福富盖甘冈哥戈格古哈"
    "海汉荷赫亨华霍基吉加贾杰捷金卡凯坎康考柯科克肯库拉莱兰朗劳勒雷蕾里黎丽利莉林琳隆卢鲁路伦罗洛马玛迈麦曼梅蒙米密摩"
    "莫墨默姆穆纳娜奈内尼妮纽努诺欧帕佩彭皮普奇齐乔切琼萨塞赛桑瑟森莎沙圣施史士斯丝苏索塔泰坦汤特提图土托瓦威韦维温文"
    "沃乌西希锡夏辛新逊雅亚耶伊意因英尤约泽扎治兹矶杉"
)

# Everyday words that pass for names even so.
NOT_CHINESE_NAMES = _words("""
文明 高峰 高明 高超 高雅 黄金 阳光 安静 安宁 安康 温馨 许可 孙子 林子 文静 宁静 白云 白雪 江山 常青 叶子 雷雨 黎明
梅花 兰花 青春 美丽 美德 明智 智慧 祝福 太平 森林 清新 永恒 小康 小金 小方 城市 大城市 都市 超市 上市 外国 出国 全国
回国 祖国 老城区 比特 萨克斯 道德 科普 生日 功夫 玩意儿 西兰花 小路 小区 小叶 小麦 小龙虾 小葱 小钱 老路 老方 老常
小常识 小东西 小毛病 老毛病 小程序 小高峰 老黄历 高山 金子 兰芳 晶莹 恒心 雅致
""")
