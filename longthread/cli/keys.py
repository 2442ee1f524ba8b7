"""`longthread keys`"""

import argparse
import sys

from longthread.admin.keys import ApiKey, Keys
from longthread.cli.terminal import printable, show, show_json
from longthread.errors import ConfigurationError
from longthread.facade.core import open_database
from longthread.settings import load_settings
from longthread.store.folder import has_data


def run(args: argparse.Namespace) -> int:
    settings = load_settings(data_dir=args.data_dir)
    if args.action != "create" and not has_data(settings):
        raise ConfigurationError(f"{settings.data_dir} holds no data and no keys. Check --data-dir.")
    with open_database(settings) as database:
        {"create": _create, "list": _list, "revoke": _revoke}[args.action](Keys(database), args)
    if args.action == "create":
        where = "this database" if settings.database_url else printable(str(settings.data_dir))
        print(f"Keep the key: it is not shown again. A server on {where} now asks for keys.", file=sys.stderr)
    return 0


def _create(keys: Keys, args: argparse.Namespace) -> None:
    secret, key = keys.create(
        args.tenant, user_id=args.user, also_reads=args.also_reads, read_only=args.read_only, label=args.label
    )
    if args.json:
        show_json({"key": secret, **dict(key)})
    else:
        show(secret)


def _list(keys: Keys, args: argparse.Namespace) -> None:
    if args.json:
        show_json({"keys": keys.list()})
    else:
        for key in keys.list():
            show(_line(key))


def _revoke(keys: Keys, args: argparse.Namespace) -> None:
    key = keys.revoke(args.id)
    if args.json:
        show_json(key)
    else:
        show(_line(key))
    if all(each.revoked_at for each in keys.list()):
        print("No stored key is left. The server stays locked; `longthread keys create` makes one.", file=sys.stderr)


def _line(key: ApiKey) -> str:
    rights = "revoked" if key.revoked_at else "read" if key.read_only else "read+write"
    users = "all users" if key.user_id is None else f"user {key.user_id}"
    users += f", reads {' '.join(key.also_reads)}" if key.also_reads else ""
    return (
        f"{key.id}  {key.created_at:%Y-%m-%d}  {rights:<10}  tenant {key.tenant}, {users}  {key.label or ''}".rstrip()
    )
