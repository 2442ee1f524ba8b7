"""A prepared query answers as SQLAlchemy would."""

from datetime import UTC, datetime

import pytest
from sqlalchemy import bindparam, column, select, table

from longthread import UnavailableError
from longthread.store.prepared import Prepared, among
from longthread.store.schema import Instant, sessions

NAMES = ["plain", 'a "quoted", {braced} \\ one', "it's", "会话🙂", "NULL", "%_:name"]


@pytest.fixture
def database(open_quick):
    lt = open_quick(worker=False)
    for name in NAMES:
        lt.add("ana", name, [{"role": "user", "content": "Hello."}], metadata={"n": 1})
    return lt._core.database


@pytest.mark.parametrize(
    ("condition", "values", "count"),
    [
        (among(sessions.c.pk, "pks"), {"pks": {3, 1, 99}}, 2),
        (among(sessions.c.pk, "pks"), {"pks": []}, 0),
        (among(sessions.c.id, "names"), {"names": NAMES[1:]}, 5),
        (among(sessions.c.id, "names"), {"names": []}, 0),
        (sessions.c.created_at > bindparam("at"), {"at": datetime(2020, 1, 1, tzinfo=UTC)}, 6),
        (sessions.c.created_at <= bindparam("now", callable_=lambda: datetime.now(UTC), type_=Instant), {}, 6),
        (sessions.c.id == "it's", {}, 1),
    ],
)
def test_parameters_and_rows_are_converted_alike(database, condition, values, count):
    query = select(sessions).where(condition).order_by(sessions.c.pk).limit(10)
    with database.read() as connection:
        rows, expected = Prepared(query).rows(connection, **values), connection.execute(query, values).all()
    assert [repr(row._asdict()) for row in rows] == [repr(row._asdict()) for row in expected]
    assert len(rows) == count


@pytest.mark.sqlite
def test_a_failure_names_the_database_and_the_cause(database):
    with pytest.raises(UnavailableError, match="cannot be used: no such table: lost"), database.read() as connection:
        Prepared(select(table("lost", column("pk")))).rows(connection)
