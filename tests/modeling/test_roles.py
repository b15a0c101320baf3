import pytest

from runcast.modeling.roles import guess_roles


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("Input Fraction", "size"),
        ("scale_factor", "size"),
        ("data_size_gb", "size"),
        ("ncores", "cores"),
        ("scale_out", "nodes"),
        ("memory_fraction", "parameter"),
        ("factor", "parameter"),
    ],
)
def test_a_number_s_role_is_guessed_from_its_name(name, role):
    assert guess_roles([{name: 2}]) == {name: role}
