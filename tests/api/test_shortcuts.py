import asyncio

import pytest

from runcast.api.shortcuts import Gatherer
from runcast.common.errors import Invalid


def gather(questions, cancelled=()):
    """Each question's answer or error, and the groups in which they were answered."""
    gatherer, groups = Gatherer(), []

    def answer(numbers):
        groups.append(numbers)
        if 0 in numbers:
            raise Invalid("zero")
        return [number * 10 for number in numbers]

    async def ask_all():
        tasks = [asyncio.create_task(gatherer.ask(topic, number, answer)) for topic, number in questions]
        await asyncio.sleep(0)
        for position in cancelled:
            tasks[position].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    return asyncio.run(ask_all()), groups


def test_questions_of_one_turn_are_answered_together_by_topic():
    assert gather([("a", 1), ("b", 2), ("a", 3)]) == ([10, 20, 30], [[1, 3], [2]])


def test_a_bad_question_fails_alone():
    (first, bad, last), _ = gather([("a", 1), ("a", 0), ("a", 3)])
    assert (first, type(bad), last) == (10, Invalid, 30)


@pytest.mark.parametrize("position", [0, 1])
def test_a_cancelled_question_leaves_the_others_their_answers(position):
    answers, _ = gather([("a", 1), ("a", 2), ("a", 3)], cancelled=[position])
    assert isinstance(answers.pop(position), asyncio.CancelledError)
    assert answers == [20 - 10 * position, 30]
