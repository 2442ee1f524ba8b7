"""What a process remembers of chunks never changes an answer, whoever has written since."""

import random

import pytest

from longthread.store import catalogue, chunks
from longthread.store.catalogue import Catalogue, ChunkReader
from tests.looking import drain, said

WORDS = ["key", "locker", "garden", "train", "Oslo", "dentist", "Friday", "budget", "violin", "harbour"]


def talk(chance, name, count):
    texts = (" ".join(chance.choices(WORDS, k=chance.choice([3, 8, 400]))) for _ in range(count))
    return [said(f"{name}-{at}", text, chance.choice(["user", "assistant"])) for at, text in enumerate(texts)]


def candidates(lt, user="ana"):
    found = lt.context(user, "Where is the locker key?", trace=True, budget=1500).trace.candidates
    return [(each.message_id, each.start, each.score, each.outcome) for each in found]


def forget_all(lt):
    lt._core.catalogue.__init__()


def keys_of(lt, user):
    with lt._core.read_user(user) as (connection, user_pk):
        return user_pk, [chunk.pk for pk in range(1, 9) for chunk in chunks.between(connection, pk, 0, 999)]


@pytest.mark.parametrize("seed", range(3))
def test_one_that_has_been_asked_before_answers_as_one_that_has_not(open_quick, monkeypatch, seed):
    monkeypatch.setattr(catalogue, "_MANY_MESSAGES", 5)
    chance, writer, reader = random.Random(seed), open_quick(worker=False), open_quick(worker=False)
    stored = []
    for step in range(8):
        if stored and (change := chance.random()) < 0.5:
            session, message = stored.pop(chance.randrange(len(stored)))
            if change < 0.25:
                writer.delete_message("ana", session, message)
            else:
                writer.edit_message("ana", session, message, content="The locker key is in Oslo.")
        else:
            writer.add("ana", session := f"s{step % 2}", new := talk(chance, step, chance.choice([1, 9])))
            stored += [(session, each["id"]) for each in new]
        drain(writer)
        forget_all(writer)
        assert candidates(reader) == candidates(writer) != []


def test_a_deleted_message_is_no_candidate_though_the_index_still_has_it(open_quick, monkeypatch):
    writer, reader = open_quick(worker=False), open_quick(worker=False)
    writer.add("ana", "s", [said("gone", "The locker key is in the garden."), said("kept", "I lost a key.")])
    drain(writer)
    user_pk, pks = keys_of(reader, "ana")
    assert {each[0] for each in candidates(reader)} == {"gone", "kept"}

    monkeypatch.setattr(type(writer._core.sweeper), "sweep_now", lambda *_: None)
    writer.delete_message("ana", "s", "gone")

    with reader._core.database.read() as connection:
        assert (
            ChunkReader(connection, reader._core.catalogue, user_pk, mask_secrets=True).entries(set(pks))["pk"].tolist()
            == pks[1:]
        )
    assert {each[0] for each in candidates(reader)} == {"kept"}


def test_anothers_keys_give_nothing(open_quick):
    lt = open_quick(worker=False)
    for user in ("ana", "ben"):
        lt.add(user, "s", [said("m", f"The key of {user}.")])
    drain(lt)
    ben, (of_ana, of_ben) = keys_of(lt, "ben")
    candidates(lt, "ana")

    with lt._core.database.read() as connection:
        reader = ChunkReader(connection, lt._core.catalogue, ben, mask_secrets=True)
        assert reader.entries({of_ana, of_ben})["pk"].tolist() == [of_ben]
        assert [chunk.text for chunk in reader.chunks([of_ana, of_ben])] == ["The key of ben."]


@pytest.mark.parametrize("most", [0, 40, 70, 1000])
def test_it_stays_within_its_size_and_still_answers_in_full(open_quick, monkeypatch, most):
    monkeypatch.setattr(catalogue, "_MANY_MESSAGES", 5)
    lt, small = open_quick(worker=False), Catalogue(most)
    for user in "abc":
        lt.add(user, "s", [said(f"m{at}", f"Note {at} of {user}") for at in range(20)])
    drain(lt, ["index"])

    for at in (0, 1, 2, 0, 2, 1):
        user_pk, pks = keys_of(lt, "abc"[at])
        with lt._core.database.read() as connection:
            assert (
                ChunkReader(connection, small, user_pk, mask_secrets=True).entries(set(pks))["pk"].tolist()
                == pks[20 * at : 20 * at + 20]
            )
        assert sum(len(known.pks) for known in small._by_user.values()) <= most
