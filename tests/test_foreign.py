"""Pools with text in other languages than the target's. The passages are model-written."""

import random
import re
import shlex

import pytest
from samples import write_lines

from selector import Selector
from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt
from selector.methods.bert_cosine import BertCosine
from selector.methods.blend import Blend
from selector.methods.chance import Chance
from selector.model.checks import MULTILINGUAL_ENCODER, Languages, warn_of_mistakes
from selector.model.teaching import Taught
from selector.text.text import Text

PASSAGES = {
    "English": """The river rose in the night and the people of the town went up to the church on the hill. It was not
        the first time that a flood had come, but it is the worst that they have seen. In the morning a boat came with
        bread and water for the children, and the mayor said that he would ask for help to build a wall. Some of the
        houses are still wet, and it will be a year or more before all of them can go back to work as they did.""",
    "chat": """lol i dont know what you mean but it is ok , i think we can go to the game if you want . my mom was
        like no so i have to ask her again and that is kind of a pain haha . are you in town for the weekend ? text me
        when u get a sec and tell me what to do with the dog , they said he was sick omg you have no idea""",
    "German": """Der Fluss stieg in der Nacht und die Leute aus der Stadt gingen zu der Kirche auf dem Berg. Es war
        nicht das erste Mal, dass die Flut kam, aber es ist die schlimmste, die sie je gesehen haben. Am Morgen kam
        ein Boot mit Brot und Wasser für die Kinder, und der Bürgermeister sagte, dass er um Hilfe für den Bau von
        einer Mauer bitten will. Ein Teil von den Häusern ist noch nass, und sie sind auch in einem Jahr nicht zu
        bewohnen.""",
    "Spanish": """El río creció en la noche y la gente del pueblo subió a la iglesia de la colina. No es la primera
        vez que llega el agua, pero es la peor de las crecidas que se han visto. Por la mañana llegó un barco con pan
        y agua para los niños, y el alcalde dijo que va a pedir ayuda para hacer un muro. Muchas de las casas del
        centro siguen con barro en el suelo, y los vecinos no van a volver al trabajo en un año con sus familias y los
        animales.""",
    "Portuguese": """O rio subiu na noite e o povo da vila foi para a igreja do morro. Não é a primeira vez que a água
        chega, mas é a pior das cheias que se viu em anos. De manhã chegou um barco com pão e água para os meninos, e
        o prefeito disse que vai pedir ajuda para fazer um muro. Muitas das casas do centro ainda estão com lama no
        chão, e os moradores da rua não vão voltar ao trabalho em um ano com uma parte da família e os animais do
        sítio.""",
    "Chinese": """夜里河水涨了，镇上的人都到山上的教堂去了。这不是第一次发大水，但是这是他们见过的最大的一次。早上来了
        一条船，给孩子们带来了面包和水。镇长说他要请人来修一道墙。有的房子还是湿的，大家在一年里都不能回去工作。""",
    "Thai": """น้ำในแม่น้ำขึ้นสูงในตอนกลางคืนและคนในเมืองก็ขึ้นไปที่วัดบนเขา นี่ไม่ใช่ครั้งแรกที่มีน้ำท่วม
        แต่เป็นครั้งที่หนักที่สุด ในตอนเช้ามีเรือนำอาหารและน้ำมาให้เด็ก และนายกบอกว่าจะขอความช่วยเหลือในการสร้างกำแพง""",
}


def lines(name, count, seed=0):
    """Each is made of pairs of neighbouring words from the passage."""
    rng = random.Random(f"{name} {seed}")
    pieces, gap = PASSAGES[name].split(), " "
    if name in ("Chinese", "Thai"):
        pieces, gap = re.findall(r"\w\W*", "".join(pieces)), ""
    starts = ([rng.randrange(len(pieces)) for _ in range(8)] for _ in range(count))
    return [gap.join(piece for start in each for piece in pieces[start : start + 2]) for each in starts]


def made_of(template, words, count=600):
    rng = random.Random(template)
    return [template.format(*rng.sample(words.split(), 5), n=rng.randrange(999)) for _ in range(count)]


NAMES = "buf ptr idx len tmp ctx arg val key obj res cnt src dst node row"
STATES = "NY CA TX WA FL OH PA IL GA NC MI NJ VA AZ"
TERMS = "flood river town wall boat hill dam levee rain mud silt weir dike bank tide drain storm church houses water"
NOT_PROSE = {
    "code": made_of("{} = {}({}[{n}], {}.{});", NAMES),
    "formulas": made_of(r"${}^2 + \frac{{{}}}{{{}}} = {}_{{{}}} - {n}$", "x y z a b c k m n p q r s t"),
    "commas": made_of("{n},{},{},{},{}", STATES),
    "tabs": made_of("{}\t{}\t{}\t{}\t{}", STATES),
    "columns": made_of("{}    {}    {}    {}    {}", STATES),
}


def judged(targets, pool):
    """Return the foreign share of the pool, each language's words, and whether a target has no match."""
    languages = Languages.of(list(map(Text.of, targets)), Text.of(pool))
    foreign = languages.foreign()
    words = [languages.examples(language, languages.native).split(", ") for language in foreign]
    return sum(language.records for language in foreign) / languages.pool.records, words, bool(languages.unmatched())


@pytest.mark.parametrize("count", [200, 600, 5400])
@pytest.mark.parametrize(
    "pair",
    [
        "English German",
        "English Chinese",
        "English Thai",
        "Chinese English",
        "Spanish Portuguese",
        "Portuguese Spanish",
    ],
)
def test_the_share_and_words_of_another_language_are_found(pair, count):
    own, other = pair.split()
    share, words, is_unmatched = judged([lines(own, 100, 1)], lines(own, 600) + lines(other, count))
    assert share == pytest.approx(count / (600 + count), abs=0.05) and not is_unmatched
    assert len(words) == 1 and all(word in PASSAGES[other].lower() for word in words[0])


def test_languages_that_take_turns_are_named_largest_first():
    turns = zip(*(lines(name, 3000, seed) for seed, name in enumerate(["English", "German", "Chinese", "German"])))
    share, (first, second), _ = judged([lines("chat", 100)], [line for turn in turns for line in turn])
    assert share == pytest.approx(0.75, abs=0.05) and "der" in first and "的" in second


@pytest.mark.parametrize("german", [10, 50, 90])
def test_a_language_that_the_target_has_is_not_foreign(german):
    parts = [lines("English", 100 - german, 1), lines("German", german, 1)]
    pool = lines("English", 500) + lines("German", 500)
    assert judged([parts[0] + parts[1]], pool) == judged(parts, pool) == (0, [], False)


UNLIKE = {"chat": lines("chat", 300), "ten lines": lines("chat", 10), "one word": ["flood"], "numbers": ["1 2", "3"]}
UNLIKE["keywords"] = made_of("{} {}", TERMS + " " + " ".join(f"sub{term} over{term}" for term in TERMS.split()) * 4)


@pytest.mark.parametrize("name", UNLIKE)
def test_a_target_of_another_kind_is_not_in_another_language(name):
    assert judged([UNLIKE[name]], lines("English", 1000)) == (0, [], False)


@pytest.mark.parametrize("name", NOT_PROSE)
def test_code_and_tables_are_no_language(name):
    pool = lines("English", 400) + NOT_PROSE[name]
    assert judged([lines("English", 100, 1)], pool) == judged([NOT_PROSE[name][:100]], pool) == (0, [], False)


@pytest.mark.parametrize("name", PASSAGES)
def test_a_pool_in_the_targets_language_has_nothing_foreign(name):
    assert judged([lines(name, 20, 1)], lines(name, 1000)) == (0, [], False)


@pytest.mark.parametrize("pool", [["1 2 3", "4"], ["?"], ["word"]])
def test_a_pool_of_next_to_nothing_has_nothing_foreign(pool):
    assert judged([["5 6"]], pool) == judged([lines("English", 50)], pool) == (0, [], False)


TARGET, POOL = lines("English", 100, 1), lines("English", 600) + lines("German", 400)


def test_the_notice_gives_the_share_the_words_and_options_that_exist(cli):
    said = cli(
        "score --method ce-diff --target", write_lines("t.txt", TARGET), "--pool", write_lines("p.txt", POOL)
    ).err
    assert len(re.findall(r"about 40% of the pool's records .*\bder\b.* passed over", said)) == 1
    options = shlex.split(re.search("`(.*)`", said)[1])
    Selector(**{name.removeprefix("--"): value for name, value in zip(options[::2], options[1::2])})


def warnings_for(method, pool, caplog):
    caplog.clear()
    target, sample = (Excerpt([Text.of(texts)], 0, len(texts)) for texts in (TARGET, pool))
    warn_of_mistakes([target], sample, Corpus.of(pool, {}), method)
    return caplog.text


def test_only_methods_that_go_by_words_pass_languages_over(caplog):
    assert "passed over" in warnings_for(Blend(), POOL, caplog)
    for method in (Chance(), BertCosine(), Taught(Blend(), BertCosine(encoder=MULTILINGUAL_ENCODER), 100)):
        assert not warnings_for(method, POOL, caplog)


def test_following_the_advice_for_a_wholly_foreign_pool_ends_the_warning(caplog):
    pool = lines("German", 500)
    for method in (Blend(), BertCosine()):
        said = warnings_for(method, pool, caplog)
        assert "different languages" in said and MULTILINGUAL_ENCODER in said and "passed over" not in said
    assert not warnings_for(BertCosine(encoder=MULTILINGUAL_ENCODER), pool, caplog)


def test_a_few_foreign_records_get_no_notice(caplog):
    assert not warnings_for(Blend(), lines("English", 950) + lines("German", 50), caplog)


def test_a_pool_of_numbers_is_taken_for_the_wrong_field(caplog):
    assert "--field" in warnings_for(Blend(), [str(number) for number in range(2000)], caplog)
