"""The shapes of lasting English clauses. Each pattern is matched at the start of a clause."""

import re


def either(words: str) -> str:
    """A pattern for any one of these words or phrases; an underscore stands for a space."""
    return "(?:" + "|".join(word.replace("_", " ") for word in words.split()) + r")\b"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns), re.IGNORECASE)


_ADVERBS = either("""
    really also actually just still currently now absolutely totally definitely generally personally honestly truly
    much strongly especially particularly mostly mainly primarily recently finally already only both all more
    originally officially very quite pretty so super kinda do
""")
_ADV = f"(?:{_ADVERBS} ){{0,3}}"
_I = f"i {_ADV}"
_WE = f"(?:i|we) {_ADV}"
I_AM = f"(?:i'?m|i {_ADV}am) {_ADV}"
_WE_ARE = f"(?:{I_AM}|we(?:'re| are) {_ADV})"
_I_HAVE = f"(?:i|we)(?:'?ve| have) {_ADV}"
_DO_NOT = f"(?:don'?t|do not) {_ADV}"
_WORDS = r"(?:[\w'+#/.-]+,? ){0,4}?"
_FEW_WORDS = r"(?:(?!(?:to|for|with|about|of|on|in|at|from|that|like)\b)[\w'+#/.-]+ ){0,3}?"
PROPER = r"(?-i:[A-ZÀ-Þ])"
_NUMBER = r"(?:\d+|" + either("one two three four five six seven eight nine ten twelve several many") + ")"

_KIN = either("""
    wife husband spouse partner girlfriend boyfriend fianc[eé]e? ex sons? daughters? kids? child children baby twins
    mom mum mother dad father parents sisters? brothers? siblings? grand(?:ma|pa|mother|father|parents)
    grand(?:sons?|daughters?|kids|children) aunt uncle cousins? nieces? nephews? family roommates? flatmates?
""")
_PETS = either("""
    dogs? cats? pupp(?:y|ies) pups? kittens? pets? rabbits? bunn(?:y|ies) hamsters? parrots? turtles? tortoises?
    horses? snakes? guinea_pigs? retrievers? labradors? terriers? beagles? poodles?
""")
_CIRCLE = either("friend colleague co-?worker boss manager mentor neighbou?r doctor therapist teacher landlord")
_BEING = f"(?:{_KIN}|{_PETS}|{_CIRCLE})"
_AILMENTS = either("""
    allerg(?:y|ies) asthma diabetes adhd autism dyslexia epilepsy arthritis migraines depression ocd ptsd
    anxiety_disorder insomnia hypertension high_(?:blood_pressure|cholesterol) cancer disease disorder syndrome
    intolerance disability chronic eczema pacemaker
""")
_GOODS = either("""
    house apartment flat condo car truck van bike motorbike motorcycle boat farm garden business company shop store
    studio restaurant degree ph\\.?d master'?s bachelor'?s mba mortgage macbook laptop iphone piano guitar collection
    years_of_experience
""")
OCCUPATION = either("""
    \\w{3,}(?:ist|ician|ologer|grapher) engineer developer programmer designer manager teacher nurse doctor lawyer
    student professor researcher writer author editor analyst architect accountant consultant chef cook baker farmer
    driver pilot officer director founder co-founder owner freelancer contractor producer actor actress dancer singer
    painter hairdresser plumber carpenter mechanic surgeon vet veterinarian librarian lecturer tutor coach trainer
    instructor attorney paralegal paramedic firefighter soldier clerk cashier waiter waitress barista bartender dev
    recruiter marketer translator interpreter administrator assistant executive entrepreneur worker midwife trader
    banker counsell?or supervisor intern undergrad undergraduate postdoc filmmaker reporter realtor broker ceo cto cfo
    lead
""")
_IDENTITY = either("""
    vegan vegetarian pescatarian diabetic asthmatic co?eliac dyslexic autistic deaf colou?r-?blind
    (?:left|right)-handed (?:lactose|gluten)[-_]intolerant married divorced widowed single(?!-) retired pregnant
    unemployed self-employed bilingual muslim jewish christian catholic hindu buddhist gay lesbian transgender
    non-?binary
""")
_ROLE = either("""
    mom mum mother dad father parent widow widower veteran beginner introvert extrovert night_owl morning_person
    native_\\w+_speaker citizen member volunteer runner gamer man woman
""")
_NOUN_ENDS = (
    r"(?=$|[^\w '-]| " + either("at in for with and who from by of on based living working here now but so to") + ")"
)
_PRODUCT = either("""
    app application website site platform game novel book screenplay thesis dissertation startup business company
    project product library service podcast blog documentary album memoir chatbot bot store studio
""")
_GROUP = either("club gym team band choir group company firm course program(?:me)? league brigade church society")
_JUST = "(?:just |recently |finally )?"
_SINCE = (
    rf"(?:since |for (?:(?:about|over|almost|nearly|the past|the last) )?(?:(?:{_NUMBER}|a|a few) )?"
    rf"(?:years?|months|decades?)\b)"
)
_OFTEN = (
    r"(?:(?:every|each) (?:other )?(?:\w*day|morning|evening|night|week|weekend|month|year|summer|winter)\b"
    r"|(?:once|twice|\w+ times|\w+ days) (?:a|per) (?:day|week|month|year)|on (?:\w+days|weekends)\b)"
)
_VAGUE = either("""
    it it's its that that's this these those them they you your yours him her his their how what when the_way all_the
    all_of the_idea the_sound the_thought the_suggestions? the_plan the_fact both so too one ones to_think to_know
    to_ask to_hear_(?:that|it) the_(?:first|second|third|last|other|new) option idea about
""")
_OBJECT = (
    rf" (?!(?:\w+ ){{0,2}}(?:it|them|that|this|those|these|your?)\b|the \w+(?: and \w+)?(?:$|[,.!]| of the\b)"
    rf"|{_VAGUE})[\w\ufffc]"
)
_OBJECT_OF_HABIT = rf" (?!{_VAGUE})[\w\ufffc]"
_MENTAL = either("""
    think thought feel felt wonder know knew said say tell told forget forgot get got seem want wanted had have mean
    meant see hear thank hope expected realized realised appreciate believe mind end find try look did do was
    \\w+(?<!e)ed
""")

NOT_A_NAME = (
    _IDENTITY
    + "|"
    + either("""
        i ok okay fine good sorry back here not so sure done glad happy ready tired busy going just very really
        american british canadian australian english french german chinese japanese korean indian spanish italian
        mexican irish dutch russian brazilian european asian african \\w+ing tomorrow monday tuesday wednesday
        thursday friday saturday sunday
    """)
)
PROJECT = (
    f"{_WE_ARE}(?:working on|building|developing|writing|creating|launching|starting|opening) "
    f"(?!a project (?:that|which|where|with)\\b)"
    f"(?=(?:an?|my|our) {_FEW_WORDS}{_PRODUCT}(?:{_NOUN_ENDS}| (?:called|named|that|which|about|using)\\b))"
)

FACT = _any_of(
    # Who the writer is
    r"my (?:(?:first|last|full|middle|legal) )?(?:name|nickname|surname|pronouns)(?:'s| is| are) (?!not\b|on\b|in\b)",
    f"(?:(?:you can|people|friends|everyone) calls? me|i go by|{I_AM.rstrip()}(?:called )?) ?"
    rf"(?!{NOT_A_NAME}){PROPER}(?-i:[a-zß-ÿ])+(?: {PROPER}\w+)?(?:$|[,.!]| and\b| from\b)",
    rf"{I_AM}(?:\d\d(?:$|[,.!]| and\b| now\b)|(?:an? )?\d\d?[- ]years?[- ]old|(?:not )?(?:an? )?{_IDENTITY})",
    f"{I_AM}(?:an?|the) (?!bit|little|lot){_FEW_WORDS}(?:{OCCUPATION}|{_ROLE}){_NOUN_ENDS}",
    f"{I_AM}(?:(?:\\w+ly )?(?:allergic|intolerant) to|fluent in|afraid of (?:heights|flying|dogs|spiders))",
    f"{_WE_ARE}(?:from|based (?:in|out of)|living (?:in|with)|moving to {PROPER}|expecting (?:a baby|twins|our))",
    f"{I_AM}(?:working (?:as|for|at {PROPER})|employed|majoring|enrolled|training (?:for|to be)|saving (?:up )?for)",
    f"{I_AM}(?:studying|learning) (?:to play|for (?:a|my)|"
    f"(?!how|that|about|to|a lot|a ton|a bit|lots|with|so|more|from|the|for|and|in|at)\\w)",
    f"i was {_ADV}(?:born|raised|diagnosed|adopted|promoted|laid off)",
    "(?:my|our) (?:(?:home|current|main|new|long-term|native|first) )?"
    + either("""
        birthday age address hometown job job_title profession occupation employer major salary rent time_?zone
        blood_type language e-?mail(?:_address)? phone_number anniversary hobby hobbies project stack database budget
        shoe_size
    """)
    + rf" (?:is|are) (?!not\b|so\b|really\b|very\b|too\b|\w+ing\b(?<!ring)(?! and|,)|today|tomorrow|a (?:mess|bit))"
    rf"(?:(?:an?|on|in|to|called) |\d|\$|{PROPER}|\S+@|\ufffc)",
    "my (?:(?:main|long-term|ultimate|life|career) goal|dream|ambition) is ",
    "my hobb(?:y|ies) (?:is|are|include) ",
    # Home, work and life events
    f"{_WE}(?:live|reside) (?:in|at|on|near|with|alone|outside)\\b(?! (?:a world|fear|hope|the moment))",
    f"{_WE}(?:grew up|come from|graduated|majored|retired|emigrated|immigrated)\\b",
    f"{_WE}(?:work (?:as|at|for|in|from home|remotely|nights|part|full)|teach|study|speak|own|rent|volunteer|coach)\\b"
    f"(?! {_VAGUE}|[.!,]|$)",
    f"{_WE}(?:run|manage|lead|founded|opened|co-own) (?:an?|my|our) {_FEW_WORDS}"
    f"(?:{_GOODS}|team|agency|clinic|bakery|caf[eé])",
    f"(?:{_WE}|{_I_HAVE})(?:(?:moved|relocated) (?:back )?(?:to|from) {PROPER}|moved in(?:to)? "
    f"(?:with|a new|my new|our new)"
    f"|(?:got|gotten) (?:married|engaged|divorced|promoted)|(?:quit|lost|left) my job|been diagnosed"
    f"|(?:got|started|accepted|landed) (?:an?|my) {_FEW_WORDS}(?:job|position|promotion|internship)\\b"
    f"(?! \\w+(?:ion|ew)\\b)"
    f"|(?:adopted|rescued|bought) (?:an?|two|my|our) {_FEW_WORDS}(?:{_PETS}|house|apartment|car\\b){_NOUN_ENDS})",
    f"{_I_HAVE}(?:lived|worked|been (?:married|vegan|vegetarian|sober|living in|working (?:as|at|for)"
    f"|an? {_FEW_WORDS}{OCCUPATION}))\\b(?! (?:on|out|through|hard)\\b)",
    f"{_I_HAVE}been (?!(?:play|do|go|us|try|watch|read|mak)ing (?:for|since)|feeling|keeping|thinking|trying"
    f"|having|worr|struggl|wait|wonder"
    f"|meaning)\\w+ing\\b(?! (?:this|that|it|them)\\b)[^,]{{0,90}} {_SINCE}",
    f"{_I_HAVE}been (?:learning|taking {_FEW_WORDS}(?:classes|lessons))\\b(?! (?:about|how|that|a lot|so)\\b)",
    PROJECT,
    f"(?:{_WE}|{_I_HAVE})(?:(?:joined|enrolled in) (?:an?|the) {_FEW_WORDS}{_GROUP}|subscribed to|signed "
    f"(?:an?|the) {_FEW_WORDS}lease"
    f"|started (?:learning|studying|taking {_FEW_WORDS}(?:classes|lessons)){_OBJECT_OF_HABIT}|took up "
    f"(?!(?:an?|the)\\b)"
    f"|(?:finished|published|wrapped up) (?:writing )?my {_FEW_WORDS}(?:book|novel|screenplay|thesis|degree)\\b)",
    f"{_JUST}(?:(?:lost|quit) my job|got (?:married|engaged|promoted)|joined an? {_FEW_WORDS}{_GROUP}"
    f"|started learning \\w)",
    f"{_WE_ARE}paying [^,]{{0,30}}\\b(?:rent|mortgage)\\b",
    f"(?:{_WE}have|{_I_HAVE}(?:got|set)) an? {_FEW_WORDS}budget (?:of|at) ",
    # Family, pets, health and belongings
    f"(?:{_WE}(?:have|have got)|{_I_HAVE}got) (?:(?:an?|no|{_NUMBER}) )?{_FEW_WORDS}"
    f"(?:(?:{_KIN}|{_PETS}|{_GOODS})(?:{_NOUN_ENDS}| named| called| aged)|{_AILMENTS}(?:{_NOUN_ENDS}|(?<=chronic)))",
    f"{_I}(?:suffer from|wear (?:glasses|contacts|hearing aids)|drive an? |play (?:the )?"
    + either("piano guitar violin cello drums bass flute tennis golf chess soccer football basketball")
    + ")",
    f"{_I}(?:{_DO_NOT}|can'?t |cannot |never |no longer )"
    f"(?:eat|drink|smoke|(?<=can't )have (?:dairy|gluten|nuts|sugar|alcohol|caffeine)|drive|speak|own|live in"
    f"|work at)\\b"
    f"(?! {_VAGUE})",
    f"(?:my|our) {_FEW_WORDS}{_BEING}(?:'s name is|'s birthday is|s?' names are| (?:is|are) (?:named|called))",
    f"(?:my|our) {_FEW_WORDS}{_BEING}(?:,? {PROPER}\\w+(?: {PROPER}\\w+)?,?)?(?:,? who)?(?:'s| is| are)? "
    f"(?:(?:is|are) {PROPER}\\w+(?:$|[,.!])|\\d\\d?(?:$|[,.!]| years| and)|an? {_FEW_WORDS}"
    f"(?:{OCCUPATION}|{_PETS})|allergic|{_IDENTITY}"
    f"|lives?\\b|works? (?:as|at|for|in)\\b|ha(?:s|ve) {_FEW_WORDS}{_AILMENTS}|passed away|died\\b|was born)",
    f"(?:i|we|im)\\b.{{0,80}} my {_FEW_WORDS}{_BEING},? {PROPER}\\w+,? "
    f"(?:who(?:'s| is) (?:\\d|an? )|who (?:lives|works)|\\(?\\d\\d?[,)])",
    f"(?!{NOT_A_NAME}|{_VAGUE}|he\\b|she\\b|here|there){PROPER}\\w+ is my {_FEW_WORDS}{_BEING}{_NOUN_ENDS}",
    f"my {_KIN} and i (?:live|own|run|have been (?:married|together))\\b",
    # Habits and settled choices
    f"{_I}(?:usually|always|normally|typically|regularly|often|rarely|primarily) (?!{_MENTAL})\\w+{_OBJECT_OF_HABIT}",
    f"{_I}(?:started \\w+ing|(?!{_MENTAL}|need|will|would|can|could|should|might|am|plan|went|made|spent"
    f"|set)[a-z]+)"
    f"(?![^,]{{0,20}}\\b(?:him|her|them|those|it)\\b) [^,]{{0,60}}{_OFTEN}",
    f"{_WE_ARE}using {PROPER}[^,]{{0,60}} (?:for|in|as) (?:my|our) (?:\\w+ )?"
    f"(?:{_PRODUCT}|backend|frontend|database|stack)",
    f"{_WE_ARE}using {PROPER}[\\w.-]*(?: {PROPER}\\w*)? v?\\d+\\.\\d",
    f"{_WE}use (?!.*\\b(?:this|these|here)\\b)(?:{PROPER}|\\w+ (?:for|at work|as my)\\b)",
    f"(?:{_I_HAVE}|{_WE})(?:decided to (?:use|keep|stick with|go with|adopt|switch to)|switched (?:to|from)"
    f"|settled on|chosen(?! to\\b)){_OBJECT}",
)

PREFERENCE = _any_of(
    f"{_WE}(?:(?:usually|always|often) )?(?:{_DO_NOT})?"
    f"(?:prefer|prioriti[sz]e|like|love|enjoy|adore|hate|dislike|detest){_OBJECT}",
    rf"i(?:'d| would) (?:much )?rather (?!not\b)[^,]{{3,80}} than{_OBJECT}",
    f"{_I}(?:can'?t|cannot) stand{_OBJECT}",
    f"{_I_HAVE}always (?:wanted to (?!(?:ask|know|say|tell)\\b)\\w+|loved|liked|enjoyed|preferred|hated|been "
    f"(?:into|passionate about|fascinated by)){_OBJECT}",
    f"{I_AM}(?:not {_ADV})?(?:into|all about|passionate about|fond of|keen on|obsessed with|(?:an? )"
    f"(?:\\w+ )?fan of){_OBJECT}",
    f"{_WE_ARE}(?:an? )?{_FEW_WORDS}(?<!huge )(?<!big )(?<! a )(?:fan|lover|enthusiast|buff|nerd)s?(?:$|[,.!]| and)",
    r"(?:one of )?my (?:all-time |absolute |least )?(?:fav(?:ou?rite|e)?s?|preferred|go-to) "
    r"(?!(?:part|one|ones|moment|bit|is|are)\b)(?:[\w-]+ ){1,5}?(?:is|are|has to be|would be)" + _OBJECT,
    rf"(?!{_VAGUE}|which|here|there|he\b|she\b)(?:[\w'\ufffc-]+ ){{1,4}}(?:is|are) {_ADV}(?:one of )?my "
    r"(?:all-time |absolute )?(?:fav(?:ou?rite|e)?s?|passion|thing|hobby)\b",
)

# What an assistant can be told to do. "Always" and "never" before any other verb are mostly sayings ("never give up").
_ASSISTANT_VERB = either("""
    answer reply respond write use include provide give(?!_up|_in) show explain format add mention cite list
    keep(?!_going|_trying|_pushing) call address refer ask confirm check verify double-check tell suggest recommend
    offer start end begin put avoid omit skip translate convert summari[sz]e specify state present display highlight
    break prefer default assume speak talk remind warn run commit push delete edit modify change touch import name
    follow apply apologi[sz]e sign spell round quote link generate return output print send share compare describe
    outline emphasi[sz]e prioriti[sz]e consider indent comment wrap bold number sort order clarify note indicate
    define illustrate attach store log test treat focus mark label organi[sz]e structure discuss bring_up
    make(?=_sure) ensure be(?=_(?:brief|concise|direct|formal|polite|specific|blunt|succinct)) stick
""")
_ASK = (
    r"(?:(?:please|just|also|you should|you must|you need to|can you|could you|would you|make sure (?:to|you)"
    r"|be sure to"
    r"|remember to|i(?:'d| would)? (?:want|need|like|prefer) (?:that )?you(?: to)?),? ){0,3}"
)
STANDING = re.compile(
    r"\b(?:from (?:now|here) on(?:wards?)?|going forward|moving forward|henceforth|by default|at all times"
    r"|in (?:the )?future(?=,| please| always| never)|(?:in|for) (?:all|every|future)(?: of)?"
    r"(?: your| future| our)? "
    r"(?:answers?|repl(?:y|ies)|responses?|conversations?|messages?))\b",
    re.IGNORECASE,
)
ORDER = _any_of(
    f"{_ASK}(?:(?:always|never|only|don'?t|do not|stop) )?(?:{_ASSISTANT_VERB}|no (?:more )?\\w+s\\b)",
    f"(?:let'?s|we(?:'ll| will)?) (?:only )?(?:use|stick (?:to|with)){_OBJECT}",
    r"(?:i(?:'d| would)? (?:want|like) )?(?:all |your ){0,2}(?:answers|replies|responses|code) "
    r"(?:should|must|in|to be)\b",
)
_NOT_A_COMMAND = either("""
    a an the i you it in on at to for so too again ever mind good great nice happy glad fun here there be been have
    had has was is did do done seen heard thought knew known saw took taken came ate eaten drank found won lost left
    told understood bought caught written wrote ran flown driven slept spent meant met got gotten made felt said went
    gone give stop stay remember forget believe lose let look love hate like enjoy trust quit say keep follow_your
    know try thanks gonna gotta wanna will would can could worth better best cool sweet awesome ready open welcome
    down up and or but not \\w+(?:ing|ed|ly|ful|ous|ive|able|[^s]s)
""")
STANDING_ORDER = _any_of(
    f"{_ASK}(?:always|never) (?!{_NOT_A_COMMAND})[a-z]+ (?!(?:to|of|for|with|at)\\b)[\\w\ufffc]",
    f"{_ASK}(?:always|never(?: ever)?|don'?t ever|do not ever) (?:{_ASSISTANT_VERB})(?=\\W+[\\w\ufffc])",
    f"{_ASK}(?:(?:don'?t|do not) )?(?:call|address) me (?:as |by |{PROPER}|\ufffc)(?!{NOT_A_NAME})"
    f"(?<!me [MTWFS](?=\\w+day))",
    f"{_ASK}(?:stop (?:using|adding|apologi[sz]ing|saying|calling me|suggesting)|"
    f"(?:don'?t|do not) {_ASSISTANT_VERB}.* any ?more)\\b",
    f"{_ASK}keep (?:all )?(?:your )?(?:answers|replies|responses) ",
)
CONDITION = re.compile(
    r"\b(?:when(?:ever)?|if|unless|while|(?:every|each|any) ?time|before (?=\w+ing|you)|after (?=\w+ing|you))\b"
    r"(?! (?:possible|needed|necessary|you can)\b)",
    re.IGNORECASE,
)
RECURRING = re.compile(
    r"\b(?:(?:whenever|(?:every|each|any) ?time) (?:i|you|we)\b|when "
    r"(?:i (?:ask|say|send|paste|mention|share|give)|(?<!me when )you (?:write|answer|give|show|suggest|explain))\b)",
    re.IGNORECASE,
)
