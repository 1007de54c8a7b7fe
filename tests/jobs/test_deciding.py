"""What a job does about an earlier run, as a table."""

from itertools import product

import pytest

from dscan.jobs.decision import Action, Difference, EarlierFacts, Intent, decide

START, CONTINUE, LEAVE, REPLACE, REFUSE = Action

INTENTS = [
    Intent(),
    Intent(overwrite=True),
    Intent(replace_other=True),
    Intent(has_hidden_log=True),
    Intent(has_hidden_log=True, overwrite=True),
]
OTHER, OLD_RULES = Difference.REQUEST, Difference.RULES
# The actions are for each of INTENTS in turn.
TABLE = {
    "nothing there": (None, [START, REPLACE, START, START, START]),
    "unfinished": (
        EarlierFacts(has_progress=True),
        [CONTINUE, REPLACE, CONTINUE, CONTINUE, CONTINUE],
    ),
    "complete": (
        EarlierFacts(is_complete=True, has_progress=True),
        [LEAVE, REPLACE, LEAVE, LEAVE, REPLACE],
    ),
    "complete, and marked by this command": (
        EarlierFacts(is_complete=True, is_marked_for_replacing=True),
        [LEAVE, REPLACE, LEAVE, LEAVE, REPLACE],
    ),
    "another job": (EarlierFacts(difference=OTHER), [REFUSE, REPLACE, REPLACE, REPLACE, REPLACE]),
    "another job, marked by this command": (
        EarlierFacts(difference=OTHER, is_marked_for_replacing=True),
        [REPLACE] * 5,
    ),
    "begun under other rules": (
        EarlierFacts(difference=OLD_RULES, has_progress=True),
        [REFUSE, REPLACE, REPLACE, REPLACE, REPLACE],
    ),
    "planned under other rules, with no tile done": (
        EarlierFacts(difference=OLD_RULES),
        [REPLACE] * 5,
    ),
}


@pytest.mark.parametrize("case", TABLE)
def test_each_earlier_run_gets_its_action(case):
    earlier, actions = TABLE[case]
    assert [decide(earlier, intent) for intent in INTENTS] == actions


def test_a_plain_command_never_replaces_work_nor_continues_another_job():
    for difference, is_complete in product(Difference, (False, True)):
        earlier = EarlierFacts(difference=difference, is_complete=is_complete, has_progress=True)
        allowed = {CONTINUE, LEAVE} if difference is Difference.NONE else {REFUSE}
        assert decide(earlier, Intent()) in allowed
