"""`longthread keys`"""

import argparse

from longthread.admin.keys import ApiKey, Keys
from longthread.cli.terminal import show, show_json, show_notices
from longthread.errors import ConfigurationError
from longthread.facade.core import open_database
from longthread.settings import load_settings
from longthread.store.folder import has_data


def run(args: argparse.Namespace) -> int:
    settings = load_settings(data_dir=args.data_dir)
    if args.action != "create" and not has_data(settings):
        raise ConfigurationError(f"{settings.data_dir} holds no data and no keys. Check --data-dir.")
    with open_database(settings) as database:
        keys = Keys(database)
        answer: object
        if args.action == "create":
            scope = {"user_id": args.user, "also_reads": args.also_reads, "read_only": args.read_only}
            secret, key = keys.create(args.tenant, label=args.label, **scope)
            answer, lines = {"key": secret, **dict(key)}, [secret]
            where = "this database" if settings.database_url else settings.data_dir
            show_notices([f"Keep the key: it is not shown again. A server on {where} now asks for keys."])
        elif args.action == "revoke":
            key = keys.revoke(args.id)
            answer, lines = key, [_line(key)]
            if all(each.revoked_at for each in keys.list()):
                show_notices(["No stored key is left. The server stays locked; `longthread keys create` makes one."])
        else:
            answer, lines = {"keys": keys.list()}, list(map(_line, keys.list()))
    if args.json:
        show_json(answer)
    elif lines:
        show("\n".join(lines))
    return 0


def _line(key: ApiKey) -> str:
    rights = "revoked" if key.revoked_at else "read" if key.read_only else "read+write"
    users = "all users" if key.user_id is None else f"user {key.user_id}"
    users += f", reads {' '.join(key.also_reads)}" if key.also_reads else ""
    return (
        f"{key.id}  {key.created_at:%Y-%m-%d}  {rights:<10}  tenant {key.tenant}, {users}  {key.label or ''}".rstrip()
    )
