"""A route, a command or a task commits once, and its messages follow that commit."""

from contextlib import suppress

from sqlalchemy import select

from app.core.database import after_commit, engine


def test_an_action_follows_the_commit_and_holds_no_connection(db):
    held = []
    db.execute(select(1))
    after_commit(db, lambda: held.append(engine().pool.checkedout()))
    assert held == []
    db.commit()
    db.commit()
    assert held == [0]


def test_an_action_is_dropped_with_its_transaction_or_savepoint(db):
    done = []
    after_commit(db, lambda: done.append("rolled back"))
    db.rollback()
    after_commit(db, lambda: done.append("closed"))
    db.close()
    with suppress(LookupError), db.begin_nested():
        after_commit(db, lambda: done.append("failed savepoint"))
        raise LookupError
    with db.begin_nested():
        after_commit(db, lambda: done.append("savepoint"))
    assert done == []
    db.commit()
    assert done == ["savepoint"]


def test_a_failing_action_stops_neither_the_caller_nor_the_others(db, caplog):
    done = []
    after_commit(db, lambda: 1 / 0)
    after_commit(db, lambda: done.append("next"))
    db.commit()
    assert done == ["next"]
    assert "ZeroDivisionError" in caplog.text
