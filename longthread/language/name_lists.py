"""Word lists for finding named things. Changing one changes the graph's keys."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Capitalised or upper-case by custom, and no name of anything worth linking.
NEVER_NAMES = _words("""
january february march april may june july august september october november december jan feb mar apr jun jul aug sep
sept oct nov dec monday tuesday wednesday thursday friday saturday sunday mon tue tues wed thu thur thurs fri sat sun
mondays tuesdays wednesdays thursdays fridays saturdays sundays i im ive id ill ok okay am pm utc gmt tv lol lmao lmfao omg
btw fyi asap tbh imo idk ikr ngl brb diy faq todo ps hi hey heya hiya hello howdy bye goodbye goodnight wow woah whoa woo
woohoo yay yeah yea yep yup nope nah oh ooh ah aha aw aww ugh um uh hmm oof oops ouch phew yikes yum gosh geez jeez dang
damn bummer congrats kudos cheers thanks thank thx alright gotcha gotta gonna wanna lemme yo bro dude god dear ha haha hehe
anyways mr mrs ms dr prof sir madam miss uncle aunt auntie mom mum dad grandma grandpa true false none null let don
isn aren wasn weren doesn didn haven hasn won wouldn couldn shouldn y
""") - {"don"}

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

SURNAMES = frozenset(
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗高郑梁谢宋唐许韩邓冯曹彭曾肖田董潘袁蔡蒋余于杜叶程魏苏吕丁任卢姚沈钟姜崔谭陆范汪廖石金"
    "韦贾夏付傅方邹熊白孟秦邱侯江尹薛闫段雷龙黎史陶贺毛郝顾龚邵万覃武钱戴严欧莫孔向常汤康易乔赖文施洪辛柯庄温季章鲁葛伍俞聂樊兰"
    "殷安颜倪牛邢齐梅盛童岳祝纪舒柳阮苗凌霍裴翁甘喻宁萧詹游耿焦毕關張劉陳楊黃趙吳孫馬羅鄭謝許韓鄧馮葉蘇"
)
DOUBLE_SURNAMES = _words("欧阳 司马 上官 诸葛 司徒 皇甫 慕容 令狐 夏侯 东方 端木 公孙")

# Characters that are common in given names.
GIVEN_NAME_CHARACTERS = frozenset(
    "伟芳娜敏静丽强磊军洋勇艳杰娟涛明超秀霞平刚桂英华玉萍红玲芬燕彬鹏辉建国文斌宇浩凯健俊帆旭宁龙林欣怡佳婷雪琳晶倩颖慧莹璐瑶"
    "晓雨子涵梓轩思远诗琪嘉豪志海波峰飞亮成东春梅兰云莲珍丹蓉薇菲萌悦妍彤萱睿泽昊博然晨阳辰航皓铭宸逸天若依语梦雅婉晴曼琴洁"
    "清淑惠美凤翠德永庆荣福祥瑞金鑫振宏鸿立新民忠义仁智毅恒哲翔楠松柏森岩川江源锋钢威坤乐安康家俊卫少小雯露冰月星岚青芸茜蕾"
    "莉媛馨妮娇姗珊瑾瑜璇琦玮钰昕曦晗沐沛润淼澜熙煜炜烨灿奕亦彦卓越扬致景承启程锦芷若苗荷菁蕊蔚杉桐楚舒心恩慈可一凡君贤杨秋"
)

# Characters that a segmenter glues to an unknown name, and that end none.
NOT_IN_NAMES = frozenset(
    "的了是在我你您他她它们这那吗呢吧啊呀么和与跟就都也还很个有不说去来到给把被让叫养搬买卖要会想能又再刚才已从对向住做吃喝看问带送找"
    "开打用请帮约当最太没今昨前后上下里每真挺好"
) - {"刚"}

# Everyday words that the segmenter's dictionary tags as names.
NOT_CHINESE_NAMES = _words("""
明白 文明 高峰 高明 高薪 高效 黄金 金融 阳光 安静 安宁 安慰 温馨 温柔 谢谢 谢谢您 许可 许愿 孙子 孙女 林子 马上 周末 周全 张开 陈述 康复
文静 宁静 白云 白雪 江山 金牌 金钱 毛巾 方言 向往 余地 任性 常青 石头 叶子 钟情 雷雨 黎明 梅花 兰花 童话 严肃 史诗 罗列 程序 舒缓
东西 太阳 青春 美丽 海边 大海 山水 城市 深度 通俗 日出 上山 下山 长寿 和平 大城市 古城 古镇 海滩 沙滩 河边 湖边 森林 山区 风光 哈哈 哈哈哈
小说 小时 小心 小孩 老师 老板 老公 老婆 老家 老人 阿姨 小姐 老大 小白 小康 老毛病 高铁 白天 白酒 白菜 温泉 游泳 安顿 安抚 小金 小方
""")
