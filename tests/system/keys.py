"""Users with keys, and a daemon's list of them."""

from pathlib import Path

from harness import PATIENCE

import krylovd


class Keys:
    """In a folder: the list, the daemon's connection file, and each user's key. `admin` is listed from the start."""

    def __init__(self, folder):
        self.folder, self.list, self.connection = folder, folder / "authorized", folder / "connection"
        self.flags = ["--authorized-keys", self.list, "--connection-file", self.connection]
        self.admit("admin")

    def path(self, user):
        path = self.folder / f"{user}.key"
        if not path.exists():
            krylovd.create_key(path, user, is_admin=user == "admin")
        return path

    def line(self, user):
        return Path(f"{self.path(user)}.pub").read_text()

    def public(self, user):
        return self.line(user).split()[1]

    def secret(self, user):
        return bytes.fromhex(self.path(user).read_text().split()[-1])

    def admit(self, *users):
        with self.list.open("a") as listed:
            listed.writelines(map(self.line, users))

    def revoke(self, user):
        self.list.write_text(self.list.read_text().replace(self.line(user), ""))

    def environment(self, user):
        return {"KRYLOVD_SERVER": str(self.connection), "KRYLOVD_KEY": str(self.path(user))}

    def connect(self, user, server=None, **options):
        options = {"timeout": PATIENCE, "connect_timeout": PATIENCE, **options}
        return krylovd.Client(server or self.connection, key=self.path(user), **options)

    def stop(self, daemon):
        try:
            with self.connect("admin") as client:
                client.stop_server()
            assert daemon.process.wait(PATIENCE) == 0, daemon.log()[-8000:]
        finally:
            daemon.kill()
