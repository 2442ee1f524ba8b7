"""Names of people, places and organisations in Chinese text.

The segmenter knows places and famous names, but guesses the edges of other names badly (林晓雨养, 陈思|远去, 和子涵).
It therefore only says where a person's name may start; lists of surnames and given-name characters say where it ends.
"""

import re
from collections.abc import Iterator

from longthread.language.terms import word_set

_SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗高郑梁谢宋唐许韩邓冯曹彭曾肖田董潘袁蔡蒋余于杜叶程魏苏吕丁任卢姚沈钟姜崔谭"
    "陆范汪廖石金韦贾夏付傅方邹熊白孟秦邱侯江尹薛闫段雷龙黎史陶贺毛郝顾龚邵万覃武钱戴严欧莫孔向常汤康易乔赖文施洪辛柯"
    "庄温季章鲁葛伍俞聂樊兰殷安颜倪牛邢齐梅盛童岳祝纪舒柳阮苗凌霍裴翁甘喻宁萧詹游耿焦毕關張劉陳楊黃趙吳孫馬羅鄭謝許韓"
    "鄧馮葉蘇冉祁卞岑臧褚戚甄涂蒲靳佟隋栾屈鲍阎尤滕柴牟穆芦麦娄窦宫费卜冷席卫柏宗瞿桂佘刁鞠荆仇卓姬仲邬邝匡畅厉晏迟鄢"
    "谌奚粟蔺胥缪巫郁虞敖邸裘冼闵阚揭蒙寇苟谷桑简艾项凤禹闻翟占饶申"
)
_DOUBLE_SURNAMES = "欧阳|司马|上官|诸葛|司徒|皇甫|慕容|令狐|夏侯|东方|端木|公孙"

# Characters that are common in given names.
_GIVEN_NAME_CHARACTERS = (
    "伟芳娜敏静丽强磊军洋勇艳杰娟涛明超秀霞平刚桂英华玉萍红玲芬燕彬鹏辉建国文斌宇浩凯健俊帆旭宁龙林欣怡佳婷雪琳晶倩颖"
    "慧莹璐瑶晓雨子涵梓轩思远诗琪嘉豪志海波峰飞亮成东春梅兰云莲珍丹蓉薇菲萌悦妍彤萱睿泽昊博然晨阳辰航皓铭宸逸天若依语"
    "梦雅婉晴曼琴洁清淑惠美凤翠德永庆荣福祥瑞金鑫振宏鸿立新民忠义仁智毅恒哲翔楠松柏森岩川江源锋钢威坤乐安康家卫少小雯"
    "露冰月星岚青芸茜蕾莉媛馨妮娇姗珊瑾瑜璇琦玮钰昕曦晗沐沛润淼澜熙煜炜烨灿奕亦彦卓越扬致景承启程锦芷苗荷菁蕊蔚杉桐楚"
    "舒心恩慈可一凡君贤杨秋腾骏"
)

# Characters that a segmenter glues to an unknown name, and that end none.
_NOT_IN_NAMES = (
    "的了是在我你您他她它们这那吗呢吧啊呀么和与跟就都也还很个有不说去来到给把被让叫养搬买卖要会想能又再才已从对向住做"
    "吃喝看问带送找开打用请帮约当最太没今昨前后上下里每真挺好"
)

# The segmenter's dictionary tags many everyday words as places or people (攀岩, 海鲜, 连衣裙), so a tag needs support:
# one of these names, a place's last character, or the characters that spell foreign names.
_FAMOUS = word_set("""
北京 上海 天津 重庆 香港 澳门 台湾 台北 高雄 河北 河南 山东 山西 湖北 湖南 广东 广西 海南 四川 云南 陕西 甘肃 青海
宁夏 新疆 西藏 辽宁 吉林 安徽 福建 江西 江苏 浙江 内蒙古 深圳 成都 武汉 西安 长沙 沈阳 大连 青岛 济南 厦门 合肥 南昌
昆明 贵阳 南宁 桂林 海口 三亚 拉萨 西宁 银川 太原 长春 宁波 无锡 佛山 东莞 珠海 汕头 洛阳 开封 烟台 威海 绍兴 嘉兴
南通 大理 丽江 敦煌 保定 唐山 大同 宜昌 襄阳 绵阳 黄山 泰山 华山 庐山 西湖 长城 故宫 长江 黄河 浦东 海淀 石家庄 哈尔滨
张家界 乌鲁木齐 呼和浩特 日本 越南 印度 瑞士 瑞典 挪威 丹麦 荷兰 希腊 埃及 冰岛 朝鲜 京都 大阪 首尔 曼谷 清迈 巴黎
伦敦 柏林 纽约 悉尼 新加坡 西班牙 葡萄牙 墨西哥 旧金山 温哥华
腾讯 华为 百度 京东 美团 网易 字节 滴滴 拼多多 快手 抖音 淘宝 微软 谷歌 比亚迪 中兴 顺丰 携程 清华 北大 复旦 浙大
""")
_PLACE_ENDINGS = "州京国洲省市县"
_LONG_PLACE_ENDINGS = "山河江湖海岛湾沟峡原镇村区城寺宫园院馆路街桥门关港堡学台行司团"
_TRANSLITERATING = (
    "阿埃艾爱安奥澳巴拜班邦保贝本比彼波伯勃博布查达大戴丹道德登迪蒂典丁顿多俄厄恩尔法凡菲芬佛夫弗福富盖甘冈哥戈格古哈"
    "海汉荷赫亨华霍基吉加贾杰捷金卡凯坎康考柯科克肯库拉莱兰朗劳勒雷蕾里黎丽利莉林琳隆卢鲁路伦罗洛马玛迈麦曼梅蒙米密摩"
    "莫墨默姆穆纳娜奈内尼妮纽努诺欧帕佩彭皮普奇齐乔切琼萨塞赛桑瑟森莎沙圣施史士斯丝苏索塔泰坦汤特提图土托瓦威韦维温文"
    "沃乌西希锡夏辛新逊雅亚耶伊意因英尤约泽扎治兹矶杉"
)

# Everyday words that pass for names even so.
_NOT_CHINESE_NAMES = word_set("""
文明 高峰 高明 高超 高雅 黄金 阳光 安静 安宁 安康 温馨 许可 孙子 林子 文静 宁静 白云 白雪 江山 常青 叶子 雷雨 黎明
梅花 兰花 青春 美丽 美德 明智 智慧 祝福 太平 森林 清新 永恒 小康 小金 小方 城市 大城市 都市 超市 上市 外国 出国 全国
回国 祖国 老城区 比特 萨克斯 道德 科普 生日 功夫 玩意儿 西兰花 小路 小区 小叶 小麦 小龙虾 小葱 小钱 老路 老方 老常
小常识 小东西 小毛病 老毛病 小程序 小高峰 老黄历 高山 金子 兰芳 晶莹 恒心 雅致
""")

HAN = "\u4e00-\u9fff"
_RUN = re.compile(f"[{HAN}]{{2,200}}")
_QUOTED = re.compile(r"《([^《》\n]{1,40})》")
_IN_NAME, _GIVEN = f"(?:(?![{_NOT_IN_NAMES}])[{HAN}])", f"[{_GIVEN_NAME_CHARACTERS}]"
_CALLED = re.compile(
    r"(?:名叫|叫做|叫作|名字[叫是]|取名[叫为]?|起名[叫为]?|[外绰]号[叫是]?|小名[叫是]?|昵称[叫是]?|[都就]叫[他她它我]"
    rf"|(?<![尖喊大惊])叫)[“\"「]?(?!.{{0,3}}(?:[什啥车声醒起]|外卖))({_IN_NAME}{{2,4}})(?:的|(?![{HAN}]))"
)
_TITLE = "老师|医生|大夫|经理|教授|先生|女士|阿姨|叔叔|师傅|律师|教练|主任|老板|总|姐|哥"
_PERSON = re.compile(
    rf"[小老阿][{_SURNAMES}]|[小阿]{_GIVEN}|(?![向于常])[{_SURNAMES}](?:{_TITLE})"
    rf"|(?:{_DOUBLE_SURNAMES}|[{_SURNAMES}])(?P<given>{_IN_NAME}(?![明一可家][天年起直个以能里]){_GIVEN}|{_GIVEN})"
    rf"|{_GIVEN}{{2}}"
)
_LIVES_IN = ("搬到", "搬去", "搬回", "住在", "来自", "家在", "调到", "飞到", "飞往", "去过", "定居")


def chinese_names(text: str) -> Iterator[str]:
    yield from _QUOTED.findall(text)
    yield from _CALLED.findall(text)
    for run in _RUN.findall(_QUOTED.sub(" ", text)):
        yield from _in_run(run)


def _in_run(run: str) -> Iterator[str]:
    import rjieba  # Its dictionary takes 40 MB, which a history with no Chinese never needs.

    end = covered = 0
    for word, tag in rjieba.tag(run):
        at, end = end, end + len(word)
        if at < covered or word in _NOT_CHINESE_NAMES:
            continue
        listed = len(word) > 1 and rjieba.has_word(word)
        if word in _FAMOUS or (listed and _is_proper(word, tag, run[max(0, at - 3) : at])):
            yield from [word, word[:-1]] if len(word) > 2 and word[-1] in "市省县区" else [word]
            continue
        is_glued = len(word) > 1 and word[0] in (_NOT_IN_NAMES if not listed else "和跟与给")
        if listed and not (is_glued or tag.startswith("nr") or (word[0] in "小老" and word[1:] in _SURNAMES)):
            continue
        person = _PERSON.match(run, at + is_glued)
        if person and person.end() >= end - (len(word) > 2) and (len(word) > 1 or _is_plain(person)):
            covered = person.end()
            yield from [person[0], person["given"] or ""]  # Friends leave the surname out.
        if len(word) == 3 and tag.startswith("nr") and re.search(_GIVEN, word[1:]):
            yield from [word, word[1:]] if word[0] in _SURNAMES else [] if listed else [word]


def _is_plain(person: re.Match[str]) -> bool:
    """A surname that stands alone is also an ordinary word, so the rest must plainly belong to a name."""
    if not person["given"]:
        return person[0][0] in "小老阿" or len(person[0]) > 2
    return len(person[0]) > 2 and person[0][0] not in "向于常高张" and person[0][1] in _GIVEN_NAME_CHARACTERS


def _is_proper(word: str, tag: str, before: str) -> bool:
    """True if a word of the dictionary is a place, an organisation or a foreign name."""
    if not tag.startswith(("nr", "ns", "nt", "nz")):
        return False
    foreign = sum(character in _TRANSLITERATING for character in word)
    if foreign >= max(2, len(word) - 1) and (tag != "nr" or word[0] not in _SURNAMES):
        return tag != "nz" or len(word) > 2
    if tag == "ns" and (word[-1] in _PLACE_ENDINGS or before.removesuffix("了").endswith(_LIVES_IN)):
        return True
    return tag in ("ns", "nt") and len(word) > 2 and word[-1] in _LONG_PLACE_ENDINGS
