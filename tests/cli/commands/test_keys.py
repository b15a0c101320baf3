def test_a_key_is_created_listed_and_revoked(offline, database_url, monkeypatch):
    monkeypatch.setenv("RUNCAST_DATABASE_URL", database_url)
    assert "No keys yet" in offline("keys list").out
    (secret,) = offline("keys create [red]harness --scope write").out.splitlines()
    listing = offline("keys list").out
    assert "[red]harness" in listing
    assert secret not in listing

    (key,) = offline("keys list --json").json()
    assert (key["scope"], key["revoked_at"]) == ("write", None)
    assert offline("keys revoke", key["id"]).status == 0
    assert offline("keys list --json").json()[0]["revoked_at"] is not None
    assert "999" in offline("keys revoke 999").failure()


def test_an_unusable_database_is_one_line(offline, monkeypatch):
    monkeypatch.setenv("RUNCAST_DATABASE_URL", "not a url")
    assert "RUNCAST_DATABASE_URL" in offline("keys list").failure()
