"""The tables of a Stack Exchange dump and the types of their columns."""

import pyarrow as pa

from sobert.errors import InputError

QUESTION, ANSWER = 1, 2  # values of posts.post_type_id

TIME = pa.timestamp("ms", tz="UTC")
TAGS = pa.list_(pa.string())
_ID, _COUNT, _TEXT, _FLAG = pa.int64(), pa.int64(), pa.string(), pa.bool_()

SCHEMAS = {
    "posts": pa.schema(
        {
            "id": _ID,
            "post_type_id": _ID,
            "parent_id": _ID,
            "accepted_answer_id": _ID,
            "creation_date": TIME,
            "deletion_date": TIME,
            "score": _COUNT,
            "view_count": _COUNT,
            "title": _TEXT,
            "body": _TEXT,
            "tags": TAGS,
            "owner_user_id": _ID,
            "owner_display_name": _TEXT,
            "last_editor_user_id": _ID,
            "last_editor_display_name": _TEXT,
            "last_edit_date": TIME,
            "last_activity_date": TIME,
            "answer_count": _COUNT,
            "comment_count": _COUNT,
            "favorite_count": _COUNT,
            "closed_date": TIME,
            "community_owned_date": TIME,
            "content_license": _TEXT,
        }
    ),
    "comments": pa.schema(
        {
            "id": _ID,
            "post_id": _ID,
            "score": _COUNT,
            "text": _TEXT,
            "creation_date": TIME,
            "user_id": _ID,
            "user_display_name": _TEXT,
            "content_license": _TEXT,
        }
    ),
    "post_history": pa.schema(
        {
            "id": _ID,
            "post_history_type_id": _ID,
            "post_id": _ID,
            "revision_guid": _TEXT,
            "creation_date": TIME,
            "user_id": _ID,
            "user_display_name": _TEXT,
            "comment": _TEXT,
            "text": _TEXT,
            "content_license": _TEXT,
        }
    ),
    "post_links": pa.schema(
        {"id": _ID, "creation_date": TIME, "post_id": _ID, "related_post_id": _ID, "link_type_id": _ID}
    ),
    "votes": pa.schema(
        {"id": _ID, "post_id": _ID, "vote_type_id": _ID, "user_id": _ID, "creation_date": TIME, "bounty_amount": _COUNT}
    ),
    "tags": pa.schema(
        {
            "id": _ID,
            "tag_name": _TEXT,
            "count": _COUNT,
            "excerpt_post_id": _ID,
            "wiki_post_id": _ID,
            "is_moderator_only": _FLAG,
            "is_required": _FLAG,
        }
    ),
    "users": pa.schema(
        {
            "id": _ID,
            "reputation": _COUNT,
            "creation_date": TIME,
            "display_name": _TEXT,
            "last_access_date": TIME,
            "website_url": _TEXT,
            "location": _TEXT,
            "about_me": _TEXT,
            "views": _COUNT,
            "up_votes": _COUNT,
            "down_votes": _COUNT,
            "profile_image_url": _TEXT,
            "email_hash": _TEXT,
            "age": _COUNT,
            "account_id": _ID,
        }
    ),
    "badges": pa.schema({"id": _ID, "user_id": _ID, "name": _TEXT, "date": TIME, "class": _COUNT, "tag_based": _FLAG}),
}


def plain_name(name: str) -> str:
    """The form in which `PostTypeId`, `posttypeid` and `post_type_id` are the same name."""
    return name.lower().replace("_", "").replace("-", "")


def find_table(name: str) -> str | None:
    return next((table for table in SCHEMAS if plain_name(table) == plain_name(name)), None)


def table_named(name: str) -> str:
    table = find_table(name.strip())
    if table is None:
        raise InputError(f"a dump has no table {name!r}; choose from {', '.join(SCHEMAS)}")
    return table


def xml_name(name: str) -> str:
    """A table's or column's name as the dump spells it."""
    return name.title().replace("_", "")
