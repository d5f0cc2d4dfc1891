import pytest
from hypothesis import given
from hypothesis import strategies as st

from sobert.hub.cards import Card
from sobert.hub.privacy import public_settings, without_names


@pytest.mark.parametrize(
    ("given_text", "expected"),
    [
        ("@Jon.Doe-2, thanks (@José's idea).", "@user, thanks (@user's idea)."),
        ("An answer<RS>@O'Neil no", "An answer<RS>@user no"),
        ("<p>As @Ann says:</p>\n<ul>\n    <li>@Bo</li></ul>", "<p>As @user says:</p>\n<ul>\n    <li>@user</li></ul>"),
        ("Use a <pre> tag<RS>@Ann or <code>@x</code>", "Use a <pre> tag<RS>@user or <code>@x</code>"),
        ("a lone ` and @Ann", "a lone ` and @user"),
        ("@Ann/@Bo: no. @Cy(the asker) agrees", "@user/@user: no. @user(the asker) agrees"),
        ('<a href="https://stackoverflow.com/users/7/ann-lee" rel="x">Ann Lee</a>', '<a href="https://stackoverflow.com/users/7">user</a>'),
        ("[Ann](/users/7/ann) and https://tex.stackexchange.com/users/8/bo", "[user](/users/7) and https://tex.stackexchange.com/users/8"),
        ('{"Voters":[{"Id":7,"DisplayName":"Ann \\"A\\" Lee"}]}', '{"Voters":[{"Id":7,"DisplayName":"user"}]}'),
    ],
)  # fmt: skip
def test_names_are_replaced(given_text, expected):
    assert without_names(given_text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Use <code>@Override\nvoid f()</code> or `@property`",
        "```python\n@cache\n```\n\n    @staticmethod",
        'Install @angular/core, then add @app.route("/") and mail a@b.org',
        "GET https://api.example.com/users/7/orders",
    ],
)
def test_code_is_left_alone(text):
    assert without_names(text) == text


@given(st.lists(st.sampled_from(["@", "Ann", " ", "`", "<code>", "</code>", "\n", "'s", ".", "/", "("])).map("".join))
def test_replacing_twice_changes_nothing_more(text):
    assert without_names(without_names(text)) == without_names(text)


def test_settings_lose_paths_and_keep_the_rest(tmp_path):
    kept = {"base_model": "owner/model", "id2label": {"0": "/r/python"}, "mask_token": "[MASK]"}
    paths = {"vocab_file": "C:\\Users\\ann\\vocab.txt", "data": {"name": str(tmp_path / "a.csv")}, "x_dir": "/gone/by"}
    assert public_settings(kept | paths | {"token": "hf_secret", "is_local": True}) == kept | {
        "vocab_file": None,
        "data": {"name": None},
        "x_dir": None,
    }


def test_a_label_stays_text_in_a_card():
    card = Card("t", "s", "pass", {"Labels": ["<img src=x>", "a|b\n# c", "[x](y)", "LQ_EDIT"]}, (), {}).render()
    assert "| Labels | &lt;img src=x&gt;, a\\|b # c, \\[x\\](y), LQ_EDIT |" in card


def test_names_go_at_any_depth_and_a_title_keeps_its_decorators():
    row = {"title": "What is @property?", "comments": [{"user_display_name": "Ann", "text": "@Bob thanks"}]}
    assert without_names(row) == row | {"comments": [{"user_display_name": None, "text": "@user thanks"}]}
