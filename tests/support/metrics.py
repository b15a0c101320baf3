"""Reading /metrics as Prometheus does."""

from prometheus_client.parser import text_string_to_metric_families


def scrape(service):
    """A function from a sample's name and labels to its value, or None."""
    samples = [sample for family in _families(service) for sample in family.samples]
    return lambda name, **labels: next((s.value for s in samples if (s.name, s.labels) == (name, labels)), None)


def metric_names(service):
    return [family.name for family in _families(service) if not family.name.endswith("_created")]


def _families(service):
    return text_string_to_metric_families(service.client.get("/metrics").raise_for_status().text)
