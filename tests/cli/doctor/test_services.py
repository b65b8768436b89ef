"""The checks of Kafka, ClickHouse and the channels."""

import socket
import time
from contextlib import closing

import httpx
import pytest
from kafka import KafkaAdminClient, KafkaConsumer
from msgspec.structs import replace

from firstfault.core.settings.clickhouse import ClickHouseSettings
from firstfault.sinks.clickhouse.store import Store
from firstfault.transport.kafka.publisher import KafkaPublisher, Outgoing
from tests.support.clickhouse_events import RUN, verdict, write
from tests.support.clickhouse_servers import FrontServer
from tests.support.commands import firstfault, free_port
from tests.support.kafka_admin import create_topics
from tests.support.kafka_broker import USERNAME

EMBEDDED_STORE = "the store is embedded"


@pytest.mark.kafka
def test_kafkas_topics_and_workers(doctor, kafka_settings):
    servers, prefix = kafka_settings.servers, kafka_settings.prefix
    toml = f'[kafka]\nservers = "{servers}"\nprefix = "{prefix}"\n'
    doctor(toml + "replication = 3").says(warn=[EMBEDDED_STORE], fix=["more than there are brokers"])
    with closing(KafkaAdminClient(bootstrap_servers=servers)) as admin:
        assert not [name for name in admin.list_topics() if name.startswith(prefix)]
        create_topics(replace(kafka_settings, partitions=1), [])
        toml += "partitions = 1"
        doctor(toml).says(warn=[EMBEDDED_STORE, "no worker is running"])
        by_hand = f"{prefix}.state.report.results"
        admin.create_topics({by_hand: {"num_partitions": 2, "replication_factor": 1}})
        admin.wait_for_topics([by_hand])
    with closing(KafkaPublisher(kafka_settings)) as publisher:
        publisher.send([Outgoing("jobs", None, b"something to read")])
    member = {"group_id": f"{prefix}.store.jobs", "auto_offset_reset": "earliest"}
    with closing(KafkaConsumer(f"{prefix}.jobs", bootstrap_servers=servers, **member)) as one:
        # In one long poll: kafka-python throws away a join that completes between two.
        assert one.poll(90_000)
        doctor(toml).says(
            warn=[EMBEDDED_STORE],
            fix=[
                "has 2 partitions, not 1",
                "message.timestamp.type=LogAppendTime,cleanup.policy=compact,max.message.bytes=2097152",
                "no worker runs diagnose, report, incidents, notify",
            ],
        )


@pytest.mark.kafka
def test_a_wrong_password_for_kafka(doctor, kafka_broker):
    pem, key = kafka_broker.certificate, kafka_broker.key
    report = doctor(
        f'[kafka]\nservers = "{kafka_broker.secure_servers}"\ntls = true\nca_file = "{pem}"\n'
        f'cert_file = "{pem}"\nkey_file = "{key}"\nsasl_mechanism = "PLAIN"\nusername = "{USERNAME}"',
        FIRSTFAULT_KAFKA_PASSWORD="mistaken",
    )
    report.says(warn=[EMBEDDED_STORE], fix=["Check kafka.username"])


def test_servers_that_are_down(doctor, monkeypatch):
    monkeypatch.setattr("firstfault.cli.doctor.kafka.TIMEOUT", 0.3)
    report = doctor(
        f'[kafka]\nservers = "127.0.0.1:{free_port()}"\n[clickhouse]\nurl = "http://127.0.0.1:{free_port()}"'
    )
    report.says(fix=["Check kafka.servers", "Connection refused Check that the server runs"])


def test_clickhouses_login_migrations_and_workflows(doctor, clickhouse_url, clickhouse_database, tmp_path):
    toml = f'[clickhouse]\nurl = "{clickhouse_url}"\ndatabase = "{clickhouse_database}"\n'
    doctor(toml + 'password_env = "P"', P="mistaken").says(fix=["Check clickhouse.user"])
    for _ in range(2):  # the first applied none
        (report := doctor(toml)).says()
        assert "migrations, which `serve` applies" in report.text and "could not" not in report.text

    def ran(workflow, days_ago=0, **fields):
        run = replace(RUN, id=f"{workflow} {fields}", workflow=workflow, **fields)
        return verdict(run=run, started_at=time.time() - days_ago * 86_400)

    with closing(
        Store(ClickHouseSettings(url=clickhouse_url, database=clickhouse_database), tmp_path, {})
    ) as store:
        write(
            store,
            *(ran(name, pr=7, branch="main") for name in ("Both", "Never", "Weekly")),
            ran("Both", 1, branch="main"),
            ran("Weekly", 6.5, branch="main"),
            ran("Never", branch="main", trigger="issue_comment"),
            ran("Stacked", pr=8, base_branch="feature"),
        )
        doctor(toml).says(warn=["Never of acme/trainer runs on pull requests but not", "main 6 days before"])
        feature = '[precision.default_branches]\n"Acme/Trainer" = "feature"'
        assert (
            "Stacked of acme/trainer runs on pull requests but not on feature" in doctor(toml + feature).text
        )
        store.insert("migrations", [{"number": 999, "name": "future"}])
    doctor(toml).says(fix=["written by a newer firstfault"])


def test_a_clickhouse_that_is_too_old_is_named_by_doctor_and_serve_and_left_untouched(doctor, tmp_path):
    words = "needs ClickHouse 25.8 or later"
    with closing(FrontServer(tmp_path / "server", version="24.8.14.39")) as server:
        server.start()
        doctor(f'[clickhouse]\nurl = "{server.url}"').says(fix=[words])
        done = firstfault("serve", "--config", tmp_path / "firstfault.toml", "--port", free_port())
        assert done.returncode == 2
        assert words in done.stderr and "24.8.14.39" in done.stderr
        assert httpx.post(server.url, content="EXISTS DATABASE firstfault", trust_env=False).text == "0\n"


def test_a_clickhouse_user_who_lacks_rights(doctor, tmp_path):
    (tmp_path / "config.xml").write_text("<clickhouse><users_config>users.xml</users_config></clickhouse>")
    (tmp_path / "users.xml").write_text(
        "<clickhouse><profiles><default/></profiles><users><default><password/><grants>"
        "<query>GRANT SELECT, CREATE ON firstfault.*</query></grants></default></users></clickhouse>"
    )
    with closing(FrontServer(tmp_path / "server")) as server:
        server.start()  # chdb reads the working folder's config.xml
        report = doctor(f'[clickhouse]\nurl = "{server.url}"')
    report.says(
        fix=["GRANT INSERT, DROP VIEW, ALTER ADD COLUMN, ALTER MODIFY TTL ON firstfault.* TO default"]
    )


ROTATION = """
[[rotations]]
name = "ci"
timezone = "UTC"
start = 2020-01-01T10:00:00
shift = "1d"
members = ["oncall-a"]
"""
CHAT = '[[channels]]\nname = "chat"\ntype = "slack"\nurl_env = "HOOK"\n'
PERSON = '[[people]]\nname = "oncall-a"\nids = {chat = "U1"}\n'
ROUTE = '[[routes]]\nrotation = "ci"\nchannels = ["chat"]\n'


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def hook(port):
    return f"http://127.0.0.1:{port}/services/T0/B0/the-secret-part"


def test_a_channel_is_connected_to_and_sent_nothing(doctor, listener):
    report = doctor(ROTATION + CHAT + PERSON + ROUTE, HOOK=hook(listener.getsockname()[1]))
    report.says()
    assert "oncall-a is on duty for ci, unless shifts were swapped" in report.at("ok")
    with listener.accept()[0] as connection:
        assert connection.recv(1) == b""


@pytest.mark.parametrize(
    ("toml", "warnings"),
    [
        (ROTATION + CHAT, ["no [[routes]]", "no route uses it"]),
        (ROTATION + CHAT + ROUTE, ["cannot mention oncall-a"]),
        (ROTATION + CHAT + PERSON + ROUTE * 2, ["route 1 takes every incident"]),
        (ROTATION + CHAT + PERSON + ROUTE + 'branches = ["main"]\n' + ROUTE, []),
        (ROTATION.replace("2020", "3020") + CHAT + PERSON + ROUTE, ["has not started"]),
    ],
)
def test_routes_that_reach_nobody(doctor, listener, toml, warnings):
    doctor(toml, HOOK=hook(listener.getsockname()[1])).says(warn=warnings)


def test_pagerdutys_surprises_are_noted(doctor, listener):
    url = hook(listener.getsockname()[1])
    toml = (
        ROTATION
        + CHAT
        + PERSON
        + f'[[channels]]\nname = "phone"\ntype = "pagerduty"\nkey_env = "K"\nurl = "{url}"\n'
    )
    mixed = doctor(toml + ROUTE.replace('"chat"', '"phone", "chat"'), HOOK=url, K="key").text
    alone = doctor(toml + ROUTE.replace("chat", "phone") + 'severity = "info"', HOOK=url, K="key").text
    assert all(words in alone and words not in mixed for words in ("change events", "rings too"))


def test_a_channel_that_cannot_work_matters_only_while_paging_is_on(doctor):
    toml = ROTATION + CHAT + PERSON + ROUTE
    doctor(toml).says(fix=["variable HOOK, which is not set"])
    doctor(toml + "[paging]\nenabled = false").says(warn=["variable HOOK, which is not set"])
    (report := doctor(toml, HOOK=hook(free_port()))).says(fix=["cannot connect to 127.0.0.1"])
    assert "the-secret-part" not in report.text


def test_a_mail_servers_certificate_is_checked(doctor, mail_server):
    server = mail_server("tls")
    toml = ROTATION + server.toml() + '[[people]]\nname = "oncall-a"\nids = {mail = "a@example.org"}\n'
    toml += ROUTE.replace("chat", "mail")
    doctor(toml, MAIL_PASSWORD="unused").says()
    doctor(toml, MAIL_PASSWORD="unused", SSL_CERT_FILE=None).says(fix=["certificate verify failed"])
    assert server.messages == []
