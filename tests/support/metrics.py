"""Reading /metrics as Prometheus does."""

from prometheus_client.parser import text_string_to_metric_families


def scrape(service):
    """A function from a sample's name and labels to its value, or None."""
    response = service.client.get("/metrics")
    assert response.status_code == 200, response.text
    samples = [sample for family in text_string_to_metric_families(response.text) for sample in family.samples]
    return lambda name, **labels: next((s.value for s in samples if (s.name, s.labels) == (name, labels)), None)
