"""Closed word classes for the keyword analyser. Changing one changes the index's terms."""

_STOP_WORDS = """
a about above after again all also am an and any are arent as at be because been before being below between both but by
can cant could couldnt did didnt do does doesnt doing dont down during each few for from further had hadnt has hasnt
have havent having he her here hers herself him himself his how i if im in into is isnt it its itself ive just me might
more most my myself no nor not of off on once only or other our ours ourselves out over own same shall she should
shouldnt so some such than that the their theirs them themselves then there these they this those through to too under
until up us very was wasnt we were werent what when where which while who whom whose why will with would wouldnt you
your yours yourself yourselves
什么 怎么 怎样 哪儿 哪里 哪个 哪些 为什 可以 一个 一下 一些 时候 如何
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
STOP_CHARACTERS = frozenset("的了是在我你您他她它们这那吗呢吧啊呀么什哪和与就都也还很个有不儿")

# Forms that a stemmer cannot trace to their base, as "base:form,form". Ambiguous ones ("left", "rose") are left out.
_IRREGULAR = """
become:became begin:began,begun blow:blew,blown break:broke,broken bring:brought build:built buy:bought catch:caught
child:children choose:chose,chosen come:came dig:dug draw:drew,drawn drink:drank,drunk drive:drove,driven
eat:ate,eaten fall:fell,fallen feed:fed feel:felt fight:fought find:found fly:flew,flown foot:feet
forget:forgot,forgotten freeze:froze,frozen get:got,gotten give:gave,given go:went,gone,goes grow:grew,grown hang:hung
hear:heard hide:hid,hidden hold:held keep:kept know:knew,known lead:led learn:learnt lend:lent lose:lost make:made
man:men mean:meant meet:met mouse:mice pay:paid person:people ride:rode,ridden run:ran say:said see:saw,seen
seek:sought sell:sold send:sent shoot:shot show:shown sing:sang,sung sit:sat sleep:slept speak:spoke,spoken
spend:spent stand:stood steal:stole,stolen swim:swam,swum take:took,taken teach:taught tell:told think:thought
throw:threw,thrown tooth:teeth understand:understood wake:woke,woken wear:wore,worn wife:wives win:won woman:women
write:wrote,written
"""
IRREGULAR_FORMS = {
    form: base for base, forms in (entry.split(":") for entry in _IRREGULAR.split()) for form in forms.split(",")
}
