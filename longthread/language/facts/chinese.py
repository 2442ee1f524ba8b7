"""Cuts a Chinese sentence into clauses and keeps the lasting ones."""

import re
from collections.abc import Iterator

from longthread.language.facts.statement import Claim, Kind


def _either(words: str) -> str:
    return "(?:" + "|".join(words.split()) + ")"


_FILLER = _either("""
    其实 另外 而且 不过 但是 但 还有 所以 因为 毕竟 对了 顺便说一下 请?记住 你知道(?=我) 当然 同时 此外 然后
    你好(?=我)
""")
_OPENING = re.compile(f"{_FILLER}*+ *")
_ADVERB = _either("""
    也 还 都 就 很 最近 最 更 挺 超级 超 蛮 真的 非常 特别 比较 十分 尤其 主要 一直 一向 从小 平时 其实 个人 现在 目前
    去年 今年 上个月 刚刚? 已经 确实 通常 一般 还是 有时候? 本人 是(?=很|比较|非常)
""")
_ADV = f"{_ADVERB}{{0,4}}"
_LIFE_EVENT = "(?:搬[到来去]|结婚|离婚|退休|辞职)"
# The day on which something changed for good does not make it a passing matter.
_DAY_OF_CHANGE = (
    f"(?:[今昨前]天|[上这本]个?(?:周|星期|礼拜)[一二三四五六日天末]?|这个月|前几天|前不久|前段时间)"
    f"(?=我?们?(?:刚刚?|已经)?{_LIFE_EVENT}.{{0,12}}了)"
)
_WHEN = f"(?:{_DAY_OF_CHANGE}|最近|目前|现在|平时|平常|如今|今年|去年|上个月|(?:业余|空闲|闲暇)(?:时间|的?时候?)|周末)?"
SELF = f"{_WHEN}我们?(?:{_DAY_OF_CHANGE})?{_ADV}"
_COUNT = r"[\d一二两三四五六七八九十几]+"
_KIN = _either("""
    老婆 老公 妻子 丈夫 太太 先生 爱人 [男女]朋友 儿子 女儿 孩子 宝宝 爸爸? 妈妈? 父亲 母亲 父母 哥哥 姐姐 弟弟 妹妹
    爷爷 奶奶 外公 外婆 室友 猫咪? 狗狗? 宠物
""")
_AILMENT = _either("过敏 糖尿病 高血压 哮喘 抑郁症 焦虑症 心脏病 胃病 鼻炎 痛风 近视 色盲 不耐受 偏头痛 恐高")
OCCUPATION = _either("""
    师 医生 护士 程序员 学生 研究生 博士生? 硕士生? 教授 经理 作家 画家 记者 编辑 会计 司机 警察 公务员 演员 歌手
    研究员 销售 运营 开发者? 顾问 教练 总监 主管 老板 创始人 职员 工人 农民 自由职业者 翻译 厨师 飞行员
""")
SURNAME = (
    "[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘蒋蔡余杜叶程苏魏吕丁任沈姚卢姜崔钟谭陆汪范金石廖贾夏韦"
    "方白邹孟熊秦邱江尹薛闫段雷侯龙史陶黎贺顾毛郝龚邵万钱严武戴莫孔汤高]"
)
NAME = r"(?:(?![了他她你它的个])[\u4e00-\u9fff]){2,4}(?<![车卖醒床人生员师户理])|[A-Za-z][A-Za-z .'-]{1,30}"
PROJECT = (
    f"{SELF}正?在(?:做|写|开发|创作|搭建|筹备|经营)(?:一[个款本部篇家])?"
    "(?=.{0,16}(?:项目|应用|[Aa]pp|APP|网站|平台|系统|游戏|小说|论文|公司|小程序|书|店))"
)
_VAGUE = r"(?![这那它他她你您]|的|[了啊呀呢哦吧]|上了?[这那]|.{0,3}(?:[这那][个些种样]|你))."
_LIKES = "(?:不太?|不怎么|不是很)?(?:喜欢|喜爱|热爱|酷爱|偏爱|偏好|讨厌|爱(?=[吃喝看听玩好])|倾向于)"

_PREFERENCE = re.compile(
    f"{SELF}{_LIKES}{_VAGUE}"
    f"|{SELF}{_LIKES}的.{{1,10}}?(?:是|有|包括){_VAGUE}"
    f"|{SELF}对{_VAGUE}.{{0,20}}(?:感兴趣|有兴趣|着迷|情有独钟)"
    f"|我{_ADV}的(?:兴趣|业余)?(?:爱好|兴趣|最爱|偶像){_ADV}(?:是|有|包括)"
    f"|{_VAGUE}.{{1,14}}(?:(?<![个些的])我{_ADV}(?:喜欢|讨厌)[。！]?$|是我{_ADV}(?:的最爱|最喜欢的))"
    f"|{SELF}是.{{1,8}}(?:迷|爱好者|粉丝)[。！]?$"
)
_FACT = re.compile(
    f"(?:我的?名字(?:叫|是)|我名?叫做?|你?也?可以叫我|大家都叫我) ?(?:{NAME})[。！]?$|我姓.|我是{SURNAME}.{{1,2}}"
    f"(?<![的人生员师户理])[。！]?$"
    f"|{SELF}(?:今年)?{_ADV}{_COUNT} ?岁|{SELF}(?:出生|毕业|就读|就职|任职)[于在]|{SELF}来自"
    f"|我的?(?:生日|老家|家乡|职业|专业|母语|血型|邮箱|手机号|地址|家)(?:是|在)(?!今天|明天|昨天)"
    f"|我的工作是|我们?(?:的|公司的?|团队的?)?(?:项目|团队|公司){_ADV}(?:叫|使?用的?是?)"
    f"|{SELF}家?(?:住在?(?!院|了|的)|居住在|定居|生活在|搬到|搬来|搬去)(?!.*(?:酒店|宾馆|民宿))."
    f"|{SELF}是(?!说|想|在|不|觉得|去|来|因为|要)"
    f"(?:.{{0,14}}(?:{OCCUPATION}|素食主义者|素食者|左撇子|妈妈|爸爸|新手)|[^一个]{{2,4}}人|做.{{2,8}}的)[。！]?$"
    f"|{SELF}在(?!想|考虑|找|努力|准备).{{2,16}}(?<!的)"
    f"(?:工作|上班|任职|读书|上学|读研|读博|实习|[做当].{{0,4}}{OCCUPATION})(?:了.{{0,6}})?[。！]?$"
    f"|{SELF}(?:从事|吃素|结婚|离婚|退休|怀孕|辞职了|单身)"
    f"|{SELF}(?:家里?)?(?:养[了着]|有(?:{_COUNT})?[个只条对位].{{0,6}}{_KIN}(?!的)|(?:有|买了){_COUNT}"
    f"(?:辆|套.{{0,4}}房))"
    f"|{SELF}(?:对.{{1,12}}过敏|患有|被诊断|(?!有点|没|怕|担心|可能|好像)(?:有|得了)?.{{0,4}}{_AILMENT})"
    f"|{SELF}(?:不能?|从不|从来不)(?:吃|喝|抽烟|吸烟)(?!了|饭|[这那])"
    f"|我(?:的|家的?)?{_KIN}(?:的名字)?{_ADV}(?:叫(?!我|了|他|她)|今年{_COUNT}|{_COUNT} ?岁"
    f"|是.{{0,10}}{OCCUPATION}|住在|在.{{2,10}}(?:工作|上学|上班)|.{{0,8}}{_AILMENT})"
    f"|{SELF}(?:正?在|开始)(?:学习?|自学|练习?|收藏|备考)(?![校院的中时上方过了习]|.*(?:时候?|中|方面)$){_VAGUE}"
    f"|{SELF}(?:每天|每周|每个?月|每年|经常|习惯)(?!.*(?:感到|感觉|觉得|很|想|累))..."
    f"|{SELF}(?:会说.{{1,3}}[语文]|会弹|擅长{_VAGUE})"
    f"|{PROJECT}"
)
_CARRIES_ON = re.compile(
    f"(?:尤其|特别是|比如|例如|像|包括|名字?叫|叫|今年{_COUNT}|{_COUNT} ?岁|住在|来自|是一[名个位]|{_ADV}{_LIKES}"
    f"|对.{{1,12}}过敏|在.{{2,12}}(?:工作|上班|[做当].{{0,6}}{OCCUPATION}))"
)
_LIST_ITEM = re.compile(r"(?!.*[我你您他她很太了是有想不就觉])(?!谢谢|哈哈|感觉|希望).{1,8}$|[^我你很是]+、")
_QUESTION = re.compile(
    r"[？?]|(?:吗|呢|么|吧|来着|没有?)[。！]?$|什么|啥|咋|哪(?![怕吒])|怎[么样](?!喜欢)|如何|为何|何[时处地]|是否|谁"
    r"|多少|多(?:大|久|高|重|远|长时间)|(?<![好十茶前这那])几(?![乎十百千万何])|(?P<verb>[\u4e00-\u9fff]{1,2})[不没](?P=verb)"
)
_UNASSERTED = re.compile(
    r"如果|假如|假设|要是|万一|假使|即使|也许|梦见|梦到|(?<![小来话实虽再一])说(?![一得的实真])|告诉我|写道|问我"
    r"|以为|听说|比方"
)
_PASSING = re.compile(f"(?!{_DAY_OF_CHANGE})(?:今天|今晚|明天|昨天|刚才|这次|这一次|暂时|此刻|这几天|这两天)")
_SUBORDINATE = re.compile(r"(?:的时候|的话|时|[之以][前后])$")

_STANDING = re.compile(
    r"(?:请你?|麻烦你?|你|我希望你|希望你|记得)?"
    r"(?:从?今以?后|以后|往后|从(?:现在|今天)(?:开始|起)|默认|永远|始终|(?<=请)总是|一律|每次(?=都)|所有"
    r"(?=回[答复]|代码))|(?=每次|每当)"
)
_ACT = _either("""
    用 回答 回复 答复 叫我 称呼 写 加 给 提供 附 列 解释 说明 提醒 说 讲 提 推荐 输出 显示 标注 注明 翻译 保持 问我
    确认 检查 运行 跑 改 删 发 带上 总结 告诉 简[洁短] 举 按 把 换算 道歉
""")
_ORDER = re.compile(
    f"(?:请|你|麻烦|都|就|也|要|只|先|再|一定|务必|记得|必须|尽量|直接|统一|一律|永远|始终|总是|默认|千万|不要|别"
    f"|不许|不准|不用|禁止| )*+(?:使|采)?{_ACT}(?![的了过]|不[定了到起]|得)"
)
_ONE_OFF_IF = re.compile("(?:如果|只要)(?!我(?:问|说|发|提))")
_FIRM = re.compile(r"你?要|先|都|一律|永远|始终|总是|统一|务必|一定|必须|记得|请|不要|别")
_ORDER_ALONE = re.compile(
    f"(?:请你?)?(?:叫我|称呼我为?)(?:{NAME})(?:就[好行]了?|吧)?[。！]?$|(?:请你?)?(?:不要再|别再){_ACT}(?!了)"
)
_CONDITION = re.compile(
    r"(?:每当|每次|当|如果|只要|凡是)?[^，,。]{2,30}?"
    r"(?:的时候|的话|(?<![小同及有随平暂按准])时(?![间候区])|之?前(?=[，,都请先要]))|"
    r"(?:每当|每次|如果|只要|凡是|涉及)[^，,。]{2,30}?(?=[，,]|都|就|请)"
)
_OWN_PLAN = re.compile(r"我(?:们)?(?:就|也|都|一定)?(?:会|要|想|打算|再|得|不)|都会|(?:有机会|有空|再聊|再说|多多)")
_A_FEW = re.compile("(?<=[给举列写加附供荐])我?几")  # in a command, 几 asks nothing
_CLAUSE = re.compile(r"[^，,；;]+")


def claims(sentence: str) -> Iterator[Claim]:
    clauses = [(_past_opening(sentence, part.start()), part.end()) for part in _CLAUSE.finditer(sentence)]
    clauses = [(start, end) for start, end in clauses if start < end]
    held: Claim | None = None
    for start, end in clauses:
        clause = sentence[start:end]
        if held and _continues(held, clause):
            held = held._replace(end=end)
            continue
        if held:
            yield held
            held = None
        if instruction := _instruction(sentence, start):
            yield instruction
            return
        if _UNASSERTED.search(clause.replace("会说", "")):
            return
        if not _is_tagged_question(sentence[end:]) and (kind := _kind(clause)):
            held = Claim(kind, start, end)
    if held:
        yield held


def _past_opening(sentence: str, start: int) -> int:
    opening = _OPENING.match(sentence, start + (sentence[start] == " "))
    return opening.end() if opening else start


def _is_tagged_question(rest: str) -> bool:
    return bool(re.match(r"[，,] ?(?:对吗|是吗|对吧|是吧|对不对|是不是)[？?。]?$", rest))


def _kind(clause: str) -> Kind | None:
    if _QUESTION.search(clause) or _PASSING.search(clause) or _SUBORDINATE.search(clause):
        return None
    if _PREFERENCE.match(clause):
        return "preference"
    return "fact" if _FACT.match(clause) else None


def _continues(held: Claim, clause: str) -> bool:
    """Whether the clause adds to the one before: Chinese drops a repeated subject, and lists with commas."""
    if _QUESTION.search(clause) or _PASSING.search(clause) or "你" in clause:
        return False
    return bool(_CARRIES_ON.match(clause) or (held.kind == "preference" and _LIST_ITEM.match(clause)))


def _instruction(sentence: str, start: int) -> Claim | None:
    """The standing order that starts here: a word such as 以后, a condition or both, and then a command."""
    end = len(sentence.rstrip("；; "))
    said = sentence[start:end]
    if re.search("这次|暂时", said):
        return None
    if _ORDER_ALONE.match(said):
        return Claim("instruction", start, end)
    standing = _STANDING.match(said)
    position = standing.end() if standing else 0
    position += said[position : position + 1] in ("，", ",")
    condition = _CONDITION.match(said, position)
    command = said[condition.end() if condition else position :].lstrip("，, ")
    if _OWN_PLAN.search(command) or _QUESTION.search(_A_FEW.sub("", command).removesuffix("吧").removesuffix("吧。")):
        return None
    if not ((standing and standing[0]) or (condition and _FIRM.match(command) and not _ONE_OFF_IF.match(said))):
        return None
    topic = re.match(r"[^，,。我]{1,12}?(?=都|一律|统一|请|不要|别|只|要|必须)", command) if standing else None
    if not (_ORDER.match(command) or (topic and _ORDER.match(command, topic.end()))):
        return None
    limit = (start + condition.start(), start + condition.end()) if condition else None
    return Claim("instruction", start, end, limit)
