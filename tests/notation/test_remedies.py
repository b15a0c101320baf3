import pytest

from runcast.common.errors import quote
from runcast.dashboard.wording import prose
from runcast.notation.remedies import for_client, for_command


@pytest.mark.parametrize(
    ("message", "command", "client", "page"),
    [
        ("Ask with _unseen=pool.", "--unseen pool.", "`_unseen='pool'`.", "“Allow values never measured”"),
        ("Choose with `where=name:GLOB`.", "--where name:GLOB.", "`where=['name:GLOB']`", "“Keep only: name:…”"),
        ("Give day_first=true or so.", "--day-first true or", "`day_first=True`", "“Day before month: yes”"),
        ("_core_hour: too low.", "--price core_hour: too", "_prices={'core_hour': ...}", "“Core price”"),
        ("prices.gb_hour: no memory.", "--price gb_hour: no", "_prices={'gb_hour': ...}", "“Memory price”"),
        ("unit: no such.", "--unit: no", "`unit=...`", "“Runtimes are in”"),
        ("Add it with PUT /v1/machines/NAME, or", "`runcast machines set`, or", "PUT /v1/", 'href="/machines"'),
        ("See GET /v1/workloads/a.b/models.", "`runcast models a.b`.", "client.models('a.b')", "/workloads/a.b/models"),
    ],
)
def test_each_interface_has_its_own_words(message, command, client, page):
    assert command in for_command(message)
    assert for_command(for_command(message)) == for_command(message)
    assert client in for_client(message)
    assert page in prose(message)


@pytest.mark.parametrize("text", ["`set`", "with where=a", "GET /v1/workloads", "_core_hour", 'it\'s `map` "x"', "<b>"])
def test_a_users_text_is_never_reworded(text):
    message = f"The job's column {quote(text)} at format=csv unit=3 in day_first.csv is empty."
    assert for_command(message) == for_client(message) == message
    assert "data-field" not in prose(message)
    assert "<b>" not in prose(message)
