"""The profile fields that a lasting statement gives in so many words."""

import re

_ADVERBS = r"(?:(?:\w+ly|now|just|still|also|since) ){0,2}"
_I_AM = rf"(?:i'?m|i am) {_ADVERBS}"
_WE = rf"(?:i|we)(?:'ve| have)? {_ADVERBS}"
_CAPITAL = r"(?-i:[A-ZÀ-Þ])"
_PROPER_NOUN = (
    rf"(?:(?:Dr|Mr|Mrs|Ms|St)\. )?{_CAPITAL}[\w'-]*(?: (?:(?:de|da|van|von|del|upon) )?(?!I\b){_CAPITAL}[\w'-]*){{0,3}}"
)
_PLACE = rf"(?:the )?(?P<value>{_PROPER_NOUN}(?:, (?!I\b){_PROPER_NOUN})?)"
_PAUSE = r"(?=$|[,;!]|\.(?:\s|$)| (?:and|but|that|which|using|with|since|now|these days)\b)"
_NOT_A_NAME = (
    r"(?:\w+(?:ish|ese|ican|arian|alian|adian|pean|ing|ic|ed)|vegan|muslim|christian|hindu|buddhist|gay|deaf|single"
    r"|french|german|dutch|greek|thai|swiss|korean|indian|russian|asian|brazilian)\b"
)
_OCCUPATION = r"""(?:\w{3,}(?:ist|ician|eer|ant)|(?!moth|fath|broth|sist|daught|widow|beginn|memb|lov|smok|runn|gam
    |believ|read|learn|suck|eat|drink|sleep|surviv|homeown|commut|major|minor|senior|junior|newcom)\w{2,}[eo]r|nurse|student
    |analyst|architect|chef|cook|pilot|actress|mechanic|surgeon|vet|librarian|coach|attorney|paralegal|paramedic|clerk
    |waitress|barista|dev|executive|entrepreneur|midwife|intern|undergrad(?:uate)?|postdoc|ce?[tf]?o|lead)\b"""
_OCCUPATION = re.sub(r"\s", "", _OCCUPATION)
_PRODUCT = (
    "(?:app|application|website|site|platform|game|novel|book|screenplay|thesis|dissertation|startup|business|company"
    r"|product|library|service|podcast|blog|documentary|album|memoir|chatbot|bot|store|studio)\b"
)

_END = "(?=$|[，,。！；])"
_WHEN = "(?:[今昨前]天|[上这本]个?(?:周|星期|月)|[今去]年|前几天|最近|目前|现在|如今|刚刚?|已经|一直|也|还是?){0,3}"
_SELF = f"{_WHEN}我(?:们|们?家)?{_WHEN}"
_LATER_CLAUSE = "我(?:叫|是|今年|住|来自|的名字)(?:[^，,有]*[，,]){1,4} ?(?:现在|目前)?"
_NAME = r"(?:(?![了他她你它的个])[\u4e00-\u9fff]){2,4}(?<![车卖醒床人生员师户理])|[A-Za-z][A-Za-z .'-]{1,30}"
_SURNAME = (
    "[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘蒋蔡余杜叶程苏魏吕丁任沈姚卢姜崔钟谭陆汪范金石廖贾夏韦"
    "方白邹孟熊秦邱江尹薛闫段雷侯龙史陶黎贺顾毛郝龚邵万钱严武戴莫孔汤高]"
)
_CHINESE_OCCUPATION = (
    "(?:[师员]|[医学究士]生|[作画]家|护士|博士|硕士|教授|经理|记者|编辑|会计|司机|警察|歌手|销售|运营|开发者?|顾问|教练|总监|主管"
    "|老板|创始人|工人|农民|职业者|翻译)"
)
_CHINESE_PRODUCT = "(?:项目|应用|app|网站|平台|系统|游戏|小说|论文|公司|小程序|书|店)"

_PATTERNS = {
    "name": (
        rf"my (?:first |full )?name(?:'s| is) (?P<value>{_PROPER_NOUN}|\w+(?=[.!]?$))",
        rf"(?:(?:from now on,? |please |just |always |you can )*call me|i go by) (?P<value>{_PROPER_NOUN})",
        rf"{_I_AM}(?:called )?(?!{_NOT_A_NAME})(?P<value>{_PROPER_NOUN})(?=$|[,.!]| and\b| from\b)",
        f"(?:我的?名字(?:叫|是)|我名?叫做?|(?:以后|请|你|也|就|可以)*叫我) ?(?P<value>{_NAME})"
        f"(?<![吧好行就了])(?:就[好行]了?|吧)?{_END}",
        f"我是(?P<value>{_SURNAME}[^，,。！]{{1,2}})(?<![的人生员师户理]){_END}",
    ),
    "location": (
        rf"{_WE}(?:live in|reside in|settled in|(?:moved|relocated) (?:back )?(?:from {_PROPER_NOUN} )?to) {_PLACE}",
        rf"(?:{_I_AM}|we're )(?:an? [\w -]{{1,50}},? )?(?:based|living) in {_PLACE}",
        f"(?:{_SELF}|{_LATER_CLAUSE})(?:居?住在|定居在|生活在|搬[到来去]了?)(?P<value>[^，,。！了]{{2,12}})了?{_END}",
    ),
    "occupation": (
        rf"(?:i {_ADVERBS}work|{_I_AM}working) as an? (?P<value>[\w /-]{{2,50}}?)(?:{_PAUSE}|(?= (?:at|in|for)\b))",
        rf"{_I_AM}(?:{_PROPER_NOUN}, )?(?:an?|the) (?:\d+-year-old )?"
        r"(?!(?:\w+ )?(?:retired|former|aspiring|avid|keen|big|huge|\w*(?:fection|ptim|ssim|eal)ist)\b)"
        rf"(?P<value>(?:(?!(?:of|to|with|for|at|in|and)\b)[\w+#/-]+ ){{0,3}}{_OCCUPATION})",
        f"(?:{_SELF}|{_LATER_CLAUSE})是(?:一?[名个位])?(?P<value>[^，,。！的]{{0,10}}{_CHINESE_OCCUPATION}){_END}",
        f"我的(?:职业|工作)是(?:一?[名个位])?(?P<value>[^，,。！]{{2,12}}){_END}",
    ),
    "project": (
        rf"(?:{_I_AM}|we(?:'re| are) )(?:working on|building|developing|writing|creating|launching) "
        rf"(?=(?:an?|my|our) (?:\S+ ){{0,3}}?{_PRODUCT})(?P<value>.{{3,120}}?){_PAUSE}",
        rf"(?:my|our) (?:current |main )?project is (?:called )?(?P<value>.{{2,120}}?){_PAUSE}",
        f"{_SELF}正?在(?:做|写|开发|创作|搭建|筹备|经营)(?:一[个款本部篇家])?(?=.{{0,16}}{_CHINESE_PRODUCT})"
        "(?P<value>[^，,。！]{2,40})",
        "我们?的项目叫做? ?(?P<value>[^，,。！]{2,40})",
    ),
}
_START = (
    r"(?:^(?:(?:and|but|so|also|actually|btw|fyi|remember(?: that)?) )?"
    r"|(?<=[,，:：.。!！]) ?(?:and |but )?(?=i\b|my|we|我))"
)


def profile_fields(statement: str) -> dict[str, str]:
    """Any of name, location, occupation and project that the statement plainly gives about the user."""
    plain, fields = statement.replace("’", "'"), {}
    for field, patterns in _PATTERNS.items():
        matches = (re.search(_START + pattern, plain, re.IGNORECASE) for pattern in patterns)
        if match := next(filter(None, matches), None):
            fields[field] = statement[match.start("value") : match.end("value")].strip()
    return fields
