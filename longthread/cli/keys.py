"""`longthread keys`"""

import argparse
import sys
from typing import TYPE_CHECKING

from longthread.cli.target import DATA_DIR_HELP
from longthread.cli.terminal import printable, show, show_json
from longthread.errors import ConfigurationError

if TYPE_CHECKING:
    from longthread.admin.keys import Keys
    from longthread.records.keys import ApiKey


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    create = actions.add_parser("create", help="make a key and print it, once; from then on the server asks for keys")
    create.add_argument("--tenant", default="default", metavar="T", help="whose users the key reaches (%(default)s)")
    create.add_argument("--user", metavar="U", help="narrow the key to this user")
    create.add_argument("--read-only", action="store_true", help="narrow the key to reading")
    create.add_argument("--label", metavar="TEXT", help="a note on what the key is for")
    listing = actions.add_parser("list", help="list the keys, without their secrets")
    revoke = actions.add_parser("revoke", help="revoke a key; running servers refuse it within a second")
    revoke.add_argument("id", metavar="ID", help="the key's id, or the key itself")
    for action, act in ((create, _create), (listing, _list), (revoke, _revoke)):
        action.add_argument("--data-dir", metavar="DIR", help=DATA_DIR_HELP)
        action.add_argument("--json", action="store_true", help="print JSON")
        action.set_defaults(act=act)


def run(args: argparse.Namespace) -> int:
    from longthread.admin.keys import is_unused, open_keys
    from longthread.settings import load_settings

    settings = load_settings(data_dir=args.data_dir)
    if args.act is not _create and is_unused(settings):
        raise ConfigurationError(f"{settings.data_dir} holds no data and no keys. Check --data-dir.")
    with open_keys(settings) as keys:
        args.act(keys, args)
    if args.act is _create:
        where = "this database" if settings.database_url else printable(str(settings.data_dir))
        print(f"Keep the key: it is not shown again. A server on {where} now asks for keys.", file=sys.stderr)
    return 0


def _create(keys: "Keys", args: argparse.Namespace) -> None:
    secret, key = keys.create(args.tenant, user_id=args.user, read_only=args.read_only, label=args.label)
    if args.json:
        show_json({"key": secret, **dict(key)})
    else:
        show(secret)


def _list(keys: "Keys", args: argparse.Namespace) -> None:
    if args.json:
        show_json({"keys": keys.list()})
    else:
        for key in keys.list():
            show(_line(key))


def _revoke(keys: "Keys", args: argparse.Namespace) -> None:
    key = keys.revoke(args.id)
    if args.json:
        show_json(key)
    else:
        show(_line(key))
    if all(each.revoked_at for each in keys.list()):
        print("No stored key is left. The server stays locked; `longthread keys create` makes one.", file=sys.stderr)


def _line(key: "ApiKey") -> str:
    rights = "revoked" if key.revoked_at else "read" if key.read_only else "read+write"
    users = "all users" if key.user_id is None else f"user {key.user_id}"
    return (
        f"{key.id}  {key.created_at:%Y-%m-%d}  {rights:<10}  tenant {key.tenant}, {users}  {key.label or ''}".rstrip()
    )
