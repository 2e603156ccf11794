"""A real Prometheus with the chart's alerts."""

import json
from urllib.parse import urlencode

from provider.sandbox import binaries
from provider.sandbox.process import LOOPBACK, Process, fetch, free_port
from tests.deploy.chart import NAME, one, render
from tests.support.waiting import eventually


def alert_rules(namespace):
    manifests = render({"serviceMonitor": {"enabled": True}, "alerts": {"enabled": True}}, namespace=namespace)
    (group,) = one(manifests, "PrometheusRule")["spec"]["groups"]
    return group["rules"]


class Prometheus:
    """Labels its target as the Prometheus Operator does. An alert that is pending counts as raised."""

    def __init__(self, world, folder, *targets):
        rules, config = folder / "rules.json", folder / "prometheus.json"
        rules.write_text(json.dumps({"groups": [{"name": NAME, "rules": alert_rules(world.namespace)}]}))
        job = {"job_name": NAME, "static_configs": [{"targets": targets, "labels": {"namespace": world.namespace}}]}
        intervals = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config.write_text(json.dumps({"global": intervals, "rule_files": [str(rules)], "scrape_configs": [job]}))
        self._address = f"{LOOPBACK}:{free_port()}"
        command = [
            binaries.program("prometheus", "prometheus", "2.34.0"),
            f"--config.file={config}",
            f"--storage.tsdb.path={folder / 'samples'}",
            f"--web.listen-address={self._address}",
        ]
        process = Process("prometheus", command, folder / "prometheus.log")
        world.callback(process.kill)
        process.start()
        process.wait_until(lambda: fetch(f"http://{self._address}/-/ready")[0] == 200)

    def raised(self):
        alerts = json.loads(fetch(f"http://{self._address}/api/v1/alerts")[1])["data"]["alerts"]
        return {each["labels"]["alertname"].removeprefix("CapiProvider"): each["annotations"] for each in alerts}

    def summary_of(self, alert, provoke=lambda: None):
        return eventually(lambda: provoke() or self.raised().get(alert), f"{alert} is raised")["summary"]

    def query(self, expression):
        status, body = fetch(f"http://{self._address}/api/v1/query?{urlencode({'query': expression})}")
        assert status == 200, body
        return [(each["metric"], float(each["value"][1])) for each in json.loads(body)["data"]["result"]]
