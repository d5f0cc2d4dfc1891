"""What must not leave this machine: tokens, local paths, and the names of the people who posted."""

import os
import re
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

from sobert.text import detect_format

# How a file was opened, which transformers and peft write back into it.
_LOADING_KEYS = frozenset(
    {"_name_or_path", "name_or_path", "is_local", "local_files_only", "cache_dir", "token", "use_auth_token"}
)
_LABEL_KEYS = ("labels", "id2label", "label2id")
_PATH_KEY_ENDINGS = ("_file", "_path", "_dir", "_folder", "base_model")
_PERSONAL_COLUMNS = re.compile(
    r".*(?:display_?name|user_?name)|author|owner|website_?url|location|about_?me|profile_?image_?url|email_?hash|age",
    re.I,
)

_CODE = r"<(?P<tag>code|pre)\b(?:(?!<(?P=tag)\b).)*?</(?P=tag)>|^ {0,3}```.*?(?:```|\Z)|`[^`\n]*`"
_INDENTED_CODE = r"|^(?: {4}|\t)[^\n]*"
# Not an e-mail address, a scoped package such as @angular/core, or a call such as @app.route("/").
_MENTION = r"|(?P<mention>(?<![\w@\\])@\w++(?:[.'\u2019-](?!s\b)\w++)*+(?!/\w|\([\"')]))"
_MENTION_IN_HTML = re.compile(_CODE + _MENTION, re.S | re.M)
_MENTION_IN_MARKDOWN = re.compile(_CODE + _INDENTED_CODE + _MENTION, re.S | re.M)
_PROFILE = r"(?:https?:)?(?://(?:[\w-]+\.){0,3}(?:stack\w+|superuser|serverfault|askubuntu|mathoverflow)\.(?:com|net))"
_PROFILE_LINKS = (
    (re.compile(rf'(<a href="(?:{_PROFILE})?/users/-?\d+)[^"<>]*+"[^<>]*+>[^<]*+'), r'\1">user'),
    (re.compile(rf"\[[^\[\]\n]*+\]\(((?:{_PROFILE})?/users/-?\d+)[^()\s]*+\)"), r"[user](\1)"),
    (re.compile(rf"({_PROFILE}/users/-?\d+)/[\w%-]+"), r"\1"),
)
# PostHistory lists who voted to close a question.
_VOTER = re.compile(r'("DisplayName": ?")(?:[^"\\]|\\.)*+')


def public_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A configuration or a manifest without its local paths, and without how it was loaded."""
    return {key: _without_paths(value, key) for key, value in settings.items() if key not in _LOADING_KEYS}


def _without_paths(value: Any, key: str) -> Any:
    if key in _LABEL_KEYS:
        return value
    if isinstance(value, Mapping):
        return {name: _without_paths(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_without_paths(inner, key) for inner in value]
    if not isinstance(value, str):
        return value
    if key.endswith(_PATH_KEY_ENDINGS):
        return None if is_local(value) else value
    folder = os.path.dirname(value)
    return None if os.path.isabs(value) and folder != os.path.dirname(folder) and os.path.isdir(folder) else value


def is_local(name: str) -> bool:
    """Whether a model's name is a path, here or on the machine that wrote it, and not an id on the Hub."""
    return os.path.exists(name) or bool(PureWindowsPath(name).anchor) or name.startswith((".", "~"))


def public_columns(names: list[str]) -> list[str]:
    """The columns that do not describe a person. In PostHistory, `comment` says who did what."""
    says_who = {"comment"} if "revision_guid" in names or "post_history_type_id" in names else set()
    return [name for name in names if not _PERSONAL_COLUMNS.fullmatch(name) and name not in says_who]


def without_names(value: Any, column: str = "") -> Any:
    """Text, at any depth, in which each `@mention` outside code and each link to a profile says `user`.

    A title has no code marks and addresses nobody, so its `@property` stays.
    """
    if isinstance(value, list):
        return [without_names(inner, column) for inner in value]
    if isinstance(value, Mapping):
        public = public_columns(list(value))
        return {name: without_names(inner, name) if name in public else None for name, inner in value.items()}
    if not isinstance(value, str):
        return value
    if "@" in value and column.lower() != "title":
        pattern = _MENTION_IN_HTML if detect_format(value) == "html" else _MENTION_IN_MARKDOWN
        value = pattern.sub(lambda found: "@user" if found["mention"] else found[0], value)
    if "/users/" in value:
        for link, plain in _PROFILE_LINKS:
            value = link.sub(plain, value)
    return _VOTER.sub(r"\1user", value) if '"DisplayName"' in value else value
