from analyzer.engine.evidence import weigh
from analyzer.planning.eras import Fork, Package, describe, explore
from analyzer.releases import Clue, Range, Strength, release

TRL = Package("trl", "0.14", "1.20", usual="0.15")
OPEN = {"trl": Range(release("0.15"))}


def named(results):
    return [(describe(TRL, era.ranges["trl"]), answer) for era, answer in results]


def test_only_the_questions_asked_split_an_era():
    def work(era):
        return "old" if era.before("trl", "0.17") else "new" if era.since("trl", "0.20") else "middle"

    assert named(explore(OPEN, (), work)) == [
        ("trl 0.20 or newer", "new"),
        ("trl 0.17 to 0.19", "middle"),
        ("trl 0.16 or older", "old"),
    ]
    assert named(explore(OPEN, (), lambda era: 1)) == [("", 1)]


def test_forks_follow_the_stock_code_or_replace_it():
    def work(era):
        return era.fork and era.fork.name

    assert [answer for _, answer in explore(OPEN, [Fork("a", "")], work)] == [None, "a"]
    assert [answer for _, answer in explore(OPEN, [Fork("a", "", sure=True)], work)] == ["a"]


def test_a_weaker_clue_that_contradicts_a_stronger_one_is_dropped():
    clues = [Clue.parse("trl==0.19.1", Strength.PINNED), Clue.parse("trl<0.17", Strength.LOG_WORDING)]
    assert weigh([TRL], clues).ranges["trl"] == Range(release("0.15"), release("0.17"))


def test_an_unusual_release_counts_only_when_pointed_at():
    assert weigh([TRL], []).ranges["trl"].low == release("0.15")
    assert weigh([TRL], [Clue.parse("trl==0.14.0", Strength.GIVEN)]).ranges["trl"].low == release("0.14")
