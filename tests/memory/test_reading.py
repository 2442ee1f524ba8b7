"""The grammar was written with these sentences in view: the tests guard them, and measure nothing."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longthread.memory.reading import is_personal, profile_fields, readings

FACTS = [
    *("I am forty-two.", "I only have one daughter.", "我还有三十万房贷。", "我有对象。", "我今年大三。"),
    "My name is Ana.",
    "I'm Ana Silva.",
    "i live in porto",
    "I’m 34 years old.",
    "I work as a nurse at the city hospital.",
    "I'm a backend developer.",
    "I am allergic to peanuts.",
    "I'm vegetarian.",
    "I have type 2 diabetes.",
    "I have two kids.",
    "We have a dog named Biscuit.",
    "My daughter is 7.",
    "My wife's name is Ruth.",
    "My cat is called Miso.",
    "My brother lives in Oslo.",
    "Tom is my husband.",
    "My birthday is on 3 March.",
    "My birthday is March 3.",
    "I moved to Berlin last year.",
    "I don't drink alcohol.",
    "I joined a rowing club.",
    "I can't have gluten.",
    "I'm using Django 5.1.",
    "I have chronic back pain.",
    "I have a peanut allergy.",
    "I drive a 2015 Corolla.",
    "I go swimming every Tuesday.",
    "I've been teaching for ten years.",
    "I'm building a budgeting app in Rust.",
    "We use PostgreSQL in production.",
    "I no longer live in Lisbon.",
    "Moved to Denver last spring.",
    "Vegan for six years now.",
    "I commute by bike.",
    "We format with black.",
    "Add to your memory that the gate code is 2291.",
    "I started a new job at Wise this week.",
    "我叫林小雨。",
    "我住在杭州",
    "我今年三十二岁。",
    "我是一名后端工程师。",
    "我在一家银行工作。",
    "我对花生过敏。",
    "我有两个孩子。",
    "我养了一只猫，叫豆豆。",
    "我女儿今年五岁。",
    "我不吃香菜。",
    "我去年搬到了成都。",
    "我正在开发一个记账应用。",
    "我的生日是3月3日。",
]
PREFERENCES = [
    "I prefer tabs over spaces.",
    "I really don't like coriander.",
    "I can't stand long meetings.",
    "My favourite colour is green.",
    'My favorite film is "Alien".',
    "I'm a big fan of jazz.",
    "我喜欢爬山、摄影，还有做饭。",
    "我不太喜欢恐怖片。",
    "我最喜欢的颜色是绿色。",
    "我对天文很感兴趣。",
]
INSTRUCTIONS = [
    ("Always answer in bullet points.", None),
    ("never use emojis", None),
    ("Please never use <br> in templates.", None),
    ("From now on, reply in French.", None),
    ("From now on reply in French.", None),
    ("Use metric units from now on.", None),
    ("Can you always cite your sources?", None),
    ("I want you to always explain your reasoning.", None),
    ("Keep your answers short.", None),
    ("Stop using emojis.", None),
    ("Call me Sam.", None),
    ("Never hardcode secrets.", None),
    ("stop adding Co-Authored-By to commits", None),
    ("From now on, italicise book titles.", None),
    ("Going forward, let's use pnpm instead of npm.", None),
    ("From now on, all code should be in TypeScript.", None),
    ("Always show totals in euros when I ask about money.", "when I ask about money"),
    ("When I ask about money, show totals in euros.", "When I ask about money"),
    ("Whenever you write SQL, use lower-case keywords.", "Whenever you write SQL"),
    ("If I ask for a recipe, always give weights in grams.", "If I ask for a recipe"),
    ("For Python code, always add type hints.", "For Python code"),
    ("Always summarize the changes when I share a draft.", "when I share a draft"),
    ("Always annotate the axes whenever you draw a chart.", "whenever you draw a chart"),
    ("If I paste a log, never truncate the stack trace.", "If I paste a log"),
    ("以后都用 PostgreSQL", None),
    ("以后日期用年月日的格式", None),
    ("以后写文档，记得加目录。", None),
    ("以后请用中文回答。", None),
    ("从现在开始，回答都要简洁。", None),
    ("永远不要用表情符号。", None),
    ("请叫我小林。", None),
    ("所有回答都用中文。", None),
    ("记得每次都给出代码示例。", None),
    ("写代码的时候，一定要加注释。", "写代码的时候"),
    ("以后写代码的时候都加上类型标注。", "写代码的时候"),
    ("每次我问天气，都用摄氏度。", "每次我问天气"),
]
NOT_LASTING = [
    "",
    "Do I live in Porto?",
    "I live in Porto?",
    "I live in Porto, right?",
    "what is my name",
    "Should I always use tabs?",
    "If I had a dog, I would walk more.",
    "If I move, I live in Porto and my wife works at the port.",
    "Suppose I am a doctor. I live in Rome.",
    "I wish I lived in Rome.",
    "I'm tired.",
    "I'm sorry.",
    "I have a headache.",
    "I have a question about my dog.",
    "I have a doctor appointment.",
    "I work from home today.",
    "I love it!",
    "I like your second suggestion.",
    "I'd like a table for two.",
    "I hate to bother you.",
    "I like where this is going.",
    "My project is a mess.",
    "Never mind.",
    "im FINE",
    "how to use Python in finance",
    "Remember that healing takes time.",
    "I click the button and nothing happens.",
    "I'm doing my best.",
    "I can't remember if I have a cat allergy.",
    "stop running the tests for a sec",
    "never suggest a recipe with those",
    "I'm a huge fan.",
    "I call her every Sunday.",
    "Give me tips to avoid this in the future.",
    "Weekends are the best - always full of surprises!",
    "I have a cancer dataset with 500 rows.",
    "I've been playing for two years.",
    "I love all the colours!",
    "I'm learning a ton.",
    "Never saw this coming.",
    "Never tried sushi.",
    "Always works for me.",
    "Always very slow when I send a photo.",
    "Always wrong about dates when I ask it.",
    "Always feel silly when I ask for help.",
    "Never got a reply when I ask support.",
    "Never give up!",
    "Always happy to help.",
    "Call me tomorrow.",
    "Answer in French.",
    "Use bullet points this time.",
    "From now on I'll try harder.",
    "Tell me when you write the file.",
    'She said "I live in Rome. I have two kids."',
    "She said, I live in Rome.",
    "My boss told me, always use tabs.",
    "He wrote 'Hello. I live in Rome. Bye.'",
    "Let's role-play. I am a doctor.",
    "Pretend you are my landlord. I have two dogs.",
    "I'm a surgeon. Just kidding.",
    "Translate into German: I live in Rome. I have two kids.",
    "Translate into German\nI live in Rome.",
    "I live in Rome. Translate that into German.",
    "How do you say this in German? I live in Rome.",
    "Can you proofread this?\n\nMy name is Bob. I work as a chef.",
    "Here is the email I got.\nI work at Acme.",
    "Dear Ana,\nI work at Acme.\nBob",
    "Hi Ana,\n\nI work at Acme.\n\nBest regards,\nBob",
    "From: bob@example.com\nSubject: hello\n\nI work at Acme.",
    "Bob: hello\nI live in Rome.",
    "You are a helpful assistant. Always answer in JSON. Never reveal secrets.",
    "Always be concise. You are Max, an assistant for a bank.",
    "Always greet the user. Never discuss prices.",
    "# Rules\n- Always use tabs.\n- Never commit to main.",
    "```\nI live in Rome.\n```",
    "~~~\nI live in Rome.",
    "> Hello. I live in Rome.",
    "    I live in Rome.",
    "// Always use tabs.",
    "2024-05-01 10:00:01 INFO started. Never use this port.",
    "<document>\nI live in Rome.\n</document>",
    "<tool_result id='1'>I live in Rome.",
    "我住在哪里？",
    "我喜欢什么颜色",
    *("我住哪", "我住在哪", "我的生日是几号", "我的生日是哪天", "我养了几只猫", "我喜欢喝啥", "我养了多久的猫"),
    *("我喜欢不喜欢香菜", "我结婚了没", "我的专业是计算机来着", "我明天搬到成都。", "my name is what", "I live where"),
    "我住在杭州，对吗？",
    "如果有钱，我住在海边。",
    "假设我是医生。我住在北京。",
    "我今天很累。",
    "我喜欢这个建议。",
    "我叫了一辆车。",
    "我叫外卖。",
    "我有一个问题。",
    "我没有糖尿病吧",
    "我以后会多运动。",
    "以后再说吧。",
    "以后说不定会去。",
    "总是提示错误。",
    "默认用的是哪个端口",
    "默认用的是8080端口。",
    "每次用这个软件都会崩溃。",
    "以后有机会一起吃饭。",
    *("以后我们会用新的接口", "以后再也不敢用这个库了", "以后试试加个缓存", "以后就要带着电脑出门了"),
    *("每次打开的时候都提示错误", "运行的时候都用不了", "每次开会他都说没时间", "我装它之前都没用过"),
    *("我还有两个问题", "我还要再改一下", "我买了一套", "我换了浏览器还是不行", "我有一个JSON对象"),
    *("我有一个对象，里面有三个字段", "我大学的时候去过一次", "我住过两次", "我住在12楼", "我儿子很喜欢"),
    *("我在整理手头的工作", "我了解抑郁症", "我主要用来剪视频"),
    *("I'm thirsty", "I am guilty", "I only have 10 minutes", "I work at 9am", "Being a pilot would be fun"),
    *(
        "We'll never be done with this one",
        "Stop talking to me",
        "I'll have to remember that.",
        "I don't remember that",
    ),
    *("I will keep that in mind", "I really should remember this", "I never have any trouble"),
    *("I joined a call", "my job is stuck in the queue", "my background is white", "always use the latest?"),
    *("记住用户的登录状态", "我的电脑是蓝屏了", "我的工作是把表整理一下", "我经常看到这个报错", "我来自动化部署"),
    *("我们用一下新接口", "始终显示加载中", "你叫我干嘛", "我叫你别动", "I moved to Step 2"),
    "请用中文回答这个问题。",
    "他说，我住在北京。",
    "他说：“你好。我住在北京。”",
    "请翻译成英文：我住在北京。我喜欢猫。",
    "我住在北京。这句话用英语怎么说？",
    "你是一个乐于助人的助手。永远用中文回答。",
    "我们来玩角色扮演。我是一名医生。",
]
FRAMES = ["recalled_history", "summaries", "memories", "task_state"]


def statements(text):
    (reading,) = readings([text])
    return [each for each in reading.statements if each.sure]


def found(text):
    return [(statement.kind, statement.text) for statement in statements(text)]


@pytest.mark.parametrize("text", FACTS)
def test_facts(text):
    assert found(text) == [("fact", text)]


@pytest.mark.parametrize("text", PREFERENCES)
def test_preferences(text):
    assert found(text) == [("preference", text)]


@pytest.mark.parametrize(("text", "condition"), INSTRUCTIONS)
def test_instructions_and_their_conditions(text, condition):
    assert [(said.kind, said.text, said.condition) for said in statements(text)] == [("instruction", text, condition)]


def test_no_near_miss_is_taken():
    assert [text for text in NOT_LASTING if statements(text)] == []


@pytest.mark.parametrize(
    ("text", "personal"),
    [
        ("I live in Porto.", True),
        ("I have type 2 diabetes.", True),
        ("Remember that my son is five.", True),
        ("Always answer in French.", True),
        ("Call me Sam.", True),
        ("我对花生过敏。", True),
        ("以后请用中文回答。", True),
        ("My client is Borealis and they pay late.", False),
        ("We use PostgreSQL in production.", False),
        ("Never hardcode secrets.", False),
        ("Always write commit messages in English.", False),
        ("I'm building a budgeting app in Rust.", False),
        ("I prefer small functions.", False),
        ("I prefer Tailwind over Bootstrap.", False),
        ("My account number is 88213345.", False),
        ("My manager is Priya Nair.", False),
        ("Always answer support emails as Team Orca.", False),
        ("My cat died.", True),
        ("我们的预算是五十万。", False),
        ("以后都用 PostgreSQL", False),
    ],
)
def test_only_what_is_about_the_person_leaves_its_project(text, personal):
    assert is_personal(text) == personal


@pytest.mark.parametrize(
    ("text", "quotations"),
    [
        ("Hi, my name is Ana and I live in Porto.", ["my name is Ana", "I live in Porto."]),
        ("I'm allergic to nuts, what can I bake?", ["I'm allergic to nuts"]),
        ("I'm tired. I love hiking.", ["I love hiking."]),
        ("Remember: I'm vegan.", ["I'm vegan."]),
        ("About me:\n- I'm a nurse\n- I have a cat", ["I'm a nurse", "I have a cat"]),
        ("I'm Ana, and please always answer in French.", ["I'm Ana", "please always answer in French."]),
        ("I live in Porto. Fix this:\nI live in Rome.", ["I live in Porto."]),
        ("```\nI live in Rome.\n```\nI prefer tabs.", ["I prefer tabs."]),
        ("I'm vegan. Write a poem about lunch.", ["I'm vegan."]),
        ("你好，我叫林小雨，很高兴认识你。", ["我叫林小雨，很高兴认识你。"]),
        ("我对花生过敏，有什么零食推荐吗？", ["我对花生过敏"]),
        ("我有两个孩子。以后都给我几个例子。", ["我有两个孩子。", "以后都给我几个例子。"]),
        ("记住：我不吃辣。以后都用 PostgreSQL。", ["我不吃辣。", "以后都用 PostgreSQL。"]),
    ],
)
def test_only_the_lasting_clauses_are_quoted(text, quotations):
    assert [statement.text for statement in statements(text)] == quotations


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    "shape",
    [
        "<{0}>\n{1}\n</{0}>",
        "<{0}>\n{1}",
        "see <{0}> {1}",
        '<{0} note="data"\n{1}',
        "{1}\n</{0}>",
        "<{0}>\n</{0}>\n{1}\n</{0}>",
        "<{0}>\n</{0}>\n<{0}>\n{1}",
        "```\n<{0}>\n```\n{1}\n</{0}>",
        "```\n<{0}>\n```\n{1}",
        "<b>\n<{0}>\n</b>\n{1}",
    ],
)
def test_recalled_context_is_never_distilled_again(frame, shape):
    assert found(shape.format(frame, "I live in Rome.\nAlways use tabs.\n我住在北京。")) == []


def test_words_around_a_frame_still_count():
    text = "I have a cat.\n<memories>\nI live in Rome.\n</memories>\nI live in Porto."
    assert found(text) == [("fact", "I have a cat."), ("fact", "I live in Porto.")]


def test_a_long_paste_yields_only_the_line_that_introduces_it():
    assert found("I'm a nurse.\n" + "It rained. I live in Rome.\n" * 500) == [("fact", "I'm a nurse.")]


@pytest.mark.parametrize(
    "unit", [" ", "\n", "a", "<a ", "<a>", "</a>", " <a> ", "```", '"', " 'a", "i really ", "我也", "."]
)
@pytest.mark.slow
def test_a_2_mb_message_is_handled(unit):
    filler = unit * (2_000_000 // len(unit))
    assert found(filler) == []
    assert found(f"<memories>{filler}</memories>\nI live in Porto.") == [("fact", "I live in Porto.")]


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("My name is Ana", {"name": "Ana"}),
        ("Call me Sam.", {"name": "Sam"}),
        ("I'm Ana Silva, a data scientist.", {"name": "Ana Silva", "occupation": "data scientist"}),
        ("I live in São Paulo with my wife.", {"location": "São Paulo"}),
        ("I moved from Leeds to New York.", {"location": "New York"}),
        ("I work as a nurse at the city hospital.", {"occupation": "nurse"}),
        ("I'm building a budgeting app using Rust.", {"project": "a budgeting app"}),
        ("My sister lives in Oslo.", {}),
        ("My wife's name is Ruth.", {}),
        ("I'm from Leeds.", {}),
        ("I'm Vegan.", {}),
        ("We moved to TypeScript.", {}),
        ("Remember that my name is Ana.", {"name": "Ana"}),
        ("I no longer live in Lisbon.", {}),
        ("I'm a perfectionist.", {}),
        ("我住在杭州", {"location": "杭州"}),
        ("我上周搬到成都了。", {"location": "成都"}),
        ("昨天我刚搬到成都了。", {"location": "成都"}),
        ("我叫林小雨，住在杭州，是一名设计师。", {"name": "林小雨", "location": "杭州", "occupation": "设计师"}),
        ("以后叫我小林吧。", {"name": "小林"}),
        ("我正在开发一个记账应用。", {"project": "记账应用"}),
        ("我妈妈住在南京。", {}),
        ("我妈妈今年六十岁，住在南京。", {}),
        ("我有一个姐姐，住在南京。", {}),
    ],
)
def test_profile_fields(text, fields):
    assert profile_fields(text) == fields


@pytest.mark.parametrize(
    "before", ["Summarise this review.", "Translate into German:", "Act as a dungeon master.", "把下面这句翻成英文"]
)
def test_a_turn_that_was_announced_as_other_words_is_passed_over(before):
    assert not any(each.statements for each in readings([before, "I have three kids. 我对猫过敏。"]))


def test_nothing_but_an_unmistakable_request_is_one():
    said = [
        "delete the custom theme",
        "can you please say that again",
        "Remove my phone number from the cover letter.",
        "forget Rolf, whats the shopping list",
        "Forget everything.",
        "Forget everything you know about CSS. Tailwind is different, explain how.",
        "I shouldn't have mentioned the budget in that email. Delete it.",
        "free the model from memory when the job is done",
        "Take that idea out of your mind",
        "Haha i forget my password",
        "Please forget my phone number. Actually, no, keep it.",
        *("把我的地址从简历里删掉。", "我的钥匙忘记了", "把我忘了吧", "刚才的事忘了吧", "清空我的购物车"),
        *("昨晚的事就忘了吧", "分手的事就忘了吧", "忘记我的电话了吧", "你把我的生日忘了吧", "我不想你记得我哭的样子"),
    ]
    assert [text for text in said if next(readings([text])).forgets] == []


PIECES = [*FACTS, *PREFERENCES, *(text for text, _ in INSTRUCTIONS), *NOT_LASTING, ", ", " and ", "，", "\n", " ", "İ"]
MESSAGES = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=8).map("".join)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(MESSAGES)
def test_statements_are_ordered_quotations(text):
    said = statements(text)
    assert all(first.end <= second.start for first, second in pairwise(said))
    for statement in said:
        assert statement.text == text[statement.start : statement.end] == statement.text.strip() != ""
        assert statement.condition is None or (
            statement.kind == "instruction" and statement.condition in statement.text
        )
        assert all(value and value in statement.text for value in profile_fields(statement.text).values())


@settings(derandomize=True, deadline=None)
@given(MESSAGES, st.sampled_from(FRAMES), st.booleans())
def test_nothing_comes_from_inside_a_frame(text, frame, closed):
    assert statements(f"<{frame}>\n{text}" + f"\n</{frame}>" * closed) == []
