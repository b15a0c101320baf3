import gzip
import json

import pytest

from runcast.services.machines import MachineInfo, of_measured_architecture
from tests.support.service import expect, refusal

PLAIN = {
    "TermType": "OnDemand",
    "Unit": "Hrs",
    "PricePerUnit": "0.1920000000",
    "Location Type": "AWS Region",
    "Instance Type": "m5.xlarge",
    "vCPU": "4",
    "Physical Processor": "Intel Xeon Platinum 8175",
    "Memory": "16 GiB",
    "Tenancy": "Shared",
    "Operating System": "Linux",
    "License Model": "No License required",
    "operation": "RunInstances",
    "CapacityStatus": "Used",
    "MarketOption": "OnDemand",
    "Pre Installed S/W": "NA",
    "Region Code": "us-east-1",
}
IRRELEVANT = {
    "TermType": "Reserved",
    "Location Type": "AWS Outposts",
    "Instance Type": "",
    "Tenancy": "Dedicated",
    "Operating System": "Ubuntu Pro",
    "License Model": "Bring your own license",
    "CapacityStatus": "UnusedCapacityReservation",
    "MarketOption": "CapacityBlock",
    "Pre Installed S/W": "SQL Web",
}
GRAVITON = {"Instance Type": "x2gd.metal", "Physical Processor": "AWS Graviton2 Processor", "Memory": "1,024 GiB"}
SKYPILOT = """\
InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,GpuInfo,Price,SpotPrice,Region,AvailabilityZone,Arch
a1.large,,,2.0,4.0,,0.05,0.03,us-east-1,use1-az2,arm64
a1.large,,,2.0,4.0,,0.05,0.02,us-east-1,use1-az4,arm64
a1.large,,,2.0,4.0,,0.05,,us-east-1,use1-az6,arm64
a1.large,,,2.0,4.0,,0.06,0.04,eu-west-1,euw1-az1,arm64
m5.xlarge,,,4.0,16.0,,0.192,,us-east-1,use1-az2,x86_64
,T4,1,,,,0.35,0.1,us-east-1,use1-az2,
"""


def price_list(*changes):
    rows = [
        ["FormatVersion", "v1.0"],
        ["OfferCode", "AmazonEC2"],
        PLAIN,
        *((PLAIN | each).values() for each in changes),
    ]
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def upload(service, content, **query):
    return service.client.post("/v1/machines", content=content, params=query)


def catalogue(service):
    fields = ("cores", "memory_gb", "price_per_hour", "architecture")
    return {each["name"]: tuple(map(each.get, fields)) for each in expect(service.client.get("/v1/machines"))["items"]}


def sources(service):
    return {each["source"]: each["machines"] for each in expect(service.client.get("/v1/prices"))["items"]}


def test_of_the_aws_list_only_plain_linux_by_the_hour_is_read(fresh_service):
    others = [{title: value, "PricePerUnit": "9"} for title, value in IRRELEVANT.items()]
    content = price_list(*others, {"PricePerUnit": "0.0"}, {}, GRAVITON, *others)
    expect(upload(fresh_service, gzip.compress(content.encode())))
    assert catalogue(fresh_service) == {"m5.xlarge": (4, 16, 0.192, "x86_64"), "x2gd.metal": (4, 1024, 0.192, "arm64")}
    assert sources(fresh_service) == {"AWS price list, us-east-1, on demand": 2}
    assert "no spot prices" in refusal(upload(fresh_service, content, market="spot"))
    assert "whole" in refusal(upload(fresh_service, content[:-30]))


def test_another_regions_prices_take_the_place_of_the_last(fresh_service):
    content = price_list({}, GRAVITON, {"Region Code": "eu-west-1", "PricePerUnit": "0.214"})
    assert upload(fresh_service, content).json()["regions"] == ["eu-west-1", "us-east-1"]
    assert "'eu-west-1'" in refusal(upload(fresh_service, content, region="eu-west-9"))
    expect(fresh_service.client.put("/v1/machines/own", json={"price_per_hour": 1}))
    expect(upload(fresh_service, content, region="us-east-1"))
    assert expect(upload(fresh_service, content, region="eu-west-1"))["unpriced"] == 1
    assert [facts[2] for facts in catalogue(fresh_service).values()] == [0.214, 1, None]
    assert sources(fresh_service) == {"AWS price list, eu-west-1, on demand": 1, "set by hand": 1}


def test_skypilots_catalogue_by_region_and_market(fresh_service):
    assert "`region`" in refusal(upload(fresh_service, SKYPILOT))
    expect(upload(fresh_service, SKYPILOT.lower(), region="us-east-1"))
    assert catalogue(fresh_service) == {"a1.large": (2, 4, 0.05, "arm64"), "m5.xlarge": (4, 16, 0.192, "x86_64")}
    expect(upload(fresh_service, SKYPILOT, region="us-east-1", market="spot"))
    assert [facts[2] for facts in catalogue(fresh_service).values()] == [0.02, None]
    assert sources(fresh_service) == {"SkyPilot catalogue, us-east-1, spot": 1}


def test_described_types_gain_sizes_and_keep_their_prices(fresh_service):
    expect(fresh_service.client.put("/v1/machines/z.big", json={"price_per_hour": 1}))
    about = {"InstanceType": "z.big", "VCpuInfo": {"DefaultVCpus": 8}, "MemoryInfo": {"SizeInMiB": 15360}}
    about["ProcessorInfo"] = {"SupportedArchitectures": ["arm64"]}
    expect(upload(fresh_service, json.dumps({"InstanceTypes": [about]}, indent=4)))
    assert (catalogue(fresh_service), sources(fresh_service)) == ({"z.big": (8, 15, 1, "arm64")}, {"set by hand": 1})
    assert "VCpuInfo" in refusal(upload(fresh_service, '{"InstanceTypes": [{"InstanceType": "a"}]}'))


@pytest.mark.parametrize(
    ("measured", "kept"),
    [(["intel"], ["intel", "own"]), (["own"], ["intel", "own"]), (["m7gd.large"], ["arm"]), (["arm"], ["arm"])],
)
def test_only_types_of_a_measured_architecture_are_offered(measured, kept):
    architectures = {"intel": "x86_64", "arm": "arm64", "own": None}
    machines = {name: MachineInfo(name, 4, 16, 1, architecture) for name, architecture in architectures.items()}
    assert list(of_measured_architecture(machines, measured)) == kept
