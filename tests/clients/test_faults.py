"""Three servers on a primary with a synchronous standby, under faults. GLUESTORE_FAULTS and GLUESTORE_SEED make a long run.

Clients increment counters by `VersionId`, and read them from any node. Each version names the request that made it.
"""

import collections
import contextlib
import http.client
import itertools
import json
import os
import random
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import postgres
from conftest import PROGRAM

COUNTERS, CLIENTS = ["c0", "c1", "c2"], 4
SYNCHRONOUS = "synchronous_standby_names=standby"


class Proxy:
    """Stands before one PostgreSQL. It can cut a connection at its next commit: before it, after it, or with the commit still to arrive."""

    def __init__(self, upstream, cuts, watch=len):
        self.watch = watch
        self.listener, self.upstream, self.cuts, self.open = (
            socket.create_server(("127.0.0.1", 0)),
            upstream,
            cuts,
            set(),
        )
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while client := self.listener.accept()[0]:
                threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def serve(self, client):
        with client, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.upstream)) as server:
            self.open.add(client)
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.answer, args=[server, client], daemon=True).start()
            try:
                self.ask(client, server)
            finally:
                self.open.discard(client)
                server.shutdown(socket.SHUT_RDWR)

    def ask(self, client, server):
        while data := client.recv(1 << 16):
            cut = None
            self.watch(data)
            # A small record is not compressed, and has its commit's message.
            if b"UpdateTable" in data:
                with contextlib.suppress(IndexError):
                    cut = self.cuts.pop()
            if cut:
                client.shutdown(socket.SHUT_RDWR)
                time.sleep(0.05 * (cut == "late"))
                server.sendall(data * (cut != "before"))
                return time.sleep(0.05)
            server.sendall(data)

    def answer(self, server, client):
        with contextlib.suppress(OSError):
            while data := server.recv(1 << 16):
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)

    def cut_all(self):
        for client in list(self.open):
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)


class Node:
    def __init__(self, url):
        self.url, self.port = url, postgres.free_port()
        self.start()

    def start(self):
        command = [PROGRAM, "--store", self.url, "serve", "--listen", f"127.0.0.1:{self.port}", "--log-level", "error"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert self.process.stdout.readline()

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def call(self, operation, timeout=1, **request):
        """`None` if there is no answer."""
        with (
            contextlib.suppress(OSError, http.client.HTTPException),
            contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout)) as connection,
        ):
            connection.request("POST", "/", json.dumps(request), {"X-Amz-Target": f"AWSGlue.{operation}"})
            return json.load(connection.getresponse())


class Clients:
    def __init__(self, nodes):
        self.nodes, self.lock, self.is_done = nodes, threading.Lock(), False
        self.acknowledged, self.refused, self.wrong = {}, set(), []
        self.seen, self.counts = dict.fromkeys(COUNTERS, 0), collections.Counter()

    def note(self, counter, version):
        with self.lock:
            self.seen[counter] = max(self.seen[counter], version)

    def increment(self, chance, token):
        counter = chance.choice(COUNTERS)
        least = self.seen[counter]
        table = (chance.choice(self.nodes).call("GetTable", DatabaseName="db", Name=counter) or {}).get("Table")
        if not table:
            return "unread"
        version = int(table["VersionId"])
        if version < least or int(table["Parameters"]["count"]) != version:
            self.wrong.append((counter, least, table))
        self.note(counter, version)
        new = {"Name": counter, "Parameters": {"count": str(version + 1), "token": token}}
        answer = chance.choice(self.nodes).call(
            "UpdateTable", DatabaseName="db", TableInput=new, VersionId=str(version)
        )
        if answer == {}:
            self.acknowledged[token] = (counter, version + 1)
            self.note(counter, version + 1)
            return "acknowledged"
        if answer is None or "may or may not" in answer["Message"]:
            return "unanswered" if answer is None else "unknown"
        self.refused.add(token)
        return answer["__type"]

    def run(self, seed):
        chance = random.Random(seed)
        for nth in itertools.takewhile(lambda _: not self.is_done, itertools.count()):
            outcome = self.increment(chance, f"{seed}/{nth}")
            with self.lock:
                self.counts[outcome] += 1
            time.sleep(0.002)

    def await_progress(self):
        wanted, began = len(self.acknowledged) + 10, time.monotonic()
        while len(self.acknowledged) < wanted:
            assert time.monotonic() - began < 120, "no write gets through"
            time.sleep(0.01)


def versions_of(node, counter):
    token = {}
    while True:
        page = node.call("GetTableVersions", 60, DatabaseName="db", TableName=counter, **token)
        yield from (version["Table"] for version in page["TableVersions"])
        if "NextToken" not in page:
            return
        token = {"NextToken": page["NextToken"]}


def test_no_write_is_lost_or_doubled_and_no_read_goes_back():
    count, seed = int(os.environ.get("GLUESTORE_FAULTS", "8")), int(os.environ.get("GLUESTORE_SEED", "1"))
    chance, cuts = random.Random(seed), []
    with contextlib.ExitStack() as stack:
        databases = [stack.enter_context(postgres.server(SYNCHRONOUS, starts=starts)) for starts in (True, False)]
        databases[1].follow(databases[0], SYNCHRONOUS)
        proxies = [Proxy(database.port, cuts) for database in databases]
        url = f"postgres://postgres@{','.join(f'127.0.0.1:{proxy.port}' for proxy in proxies)}/postgres"
        nodes = []
        for _ in range(3):
            nodes.append(Node(url))
            stack.callback(nodes[-1].kill)
        nodes[0].call("CreateDatabase", 60, DatabaseInput={"Name": "db"})
        for counter in COUNTERS:
            nodes[1].call(
                "CreateTable", 60, DatabaseName="db", TableInput={"Name": counter, "Parameters": {"count": "0"}}
            )
        subprocess.run([PROGRAM, "--store", url, "retention", "--keep-history", "200"], check=True)
        clients = Clients(nodes)

        def kill(node):
            node.kill()
            clients.await_progress()
            node.start()

        def pause(node):
            node.process.send_signal(signal.SIGSTOP)
            clients.await_progress()
            node.process.send_signal(signal.SIGCONT)

        def cut(how):
            def fault(_):
                cuts.append(how)
                while cuts:
                    clients.await_progress()

            return fault

        def fail_over(_):
            databases[0].crash()
            databases[1].promote()
            databases[0].follow(databases[1], SYNCHRONOUS)
            databases.reverse()

        faults = {
            "kill": kill,
            "pause": pause,
            "fail over": fail_over,
            "cut all": lambda _: [proxy.cut_all() for proxy in proxies],
        }
        faults |= {f"cut {how} a commit": cut(how) for how in ("before", "after", "late")}
        threads = [threading.Thread(target=clients.run, args=[f"{seed}.{nth}"]) for nth in range(CLIENTS)]
        try:
            for thread in threads:
                thread.start()
            rounds = (chance.sample(sorted(faults), len(faults)) for _ in itertools.count())
            done = list(itertools.islice(itertools.chain.from_iterable(rounds), count))
            for nth, name in enumerate(done):
                faults[name](chance.choice(nodes))
                clients.await_progress()
                if nth % 10 == 5:
                    subprocess.run([Path(PROGRAM).with_name("catalog-compact"), url], check=True, capture_output=True)
        finally:
            clients.is_done = True
            for thread in threads:
                thread.join()

        stored = collections.defaultdict(list)
        for counter in COUNTERS:
            for table in versions_of(nodes[0], counter):
                assert table["Parameters"]["count"] == table["VersionId"]
                stored[table["Parameters"].get("token", counter)].append((counter, int(table["VersionId"])))
        print(f"seed {seed}: {dict(collections.Counter(done))}; {dict(clients.counts)}")
        assert clients.wrong == []
        assert [token for token, places in stored.items() if len(places) > 1 or token in clients.refused] == []
        assert [token for token, place in clients.acknowledged.items() if stored[token] != [place]] == []
        assert clients.counts["unknown"] == 0
        subprocess.run([PROGRAM, "--store", url, "verify"], check=True)
