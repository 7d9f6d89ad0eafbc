"""A lifecycle request lacks Content-MD5 (it is caught before it is sent)."""

import boto3


class Caught(Exception):
    pass


def catch(request, **_):
    raise Caught(request.headers)


client = boto3.client(
    "s3",
    region_name="us-east-1",
    endpoint_url="http://127.0.0.1",
    aws_access_key_id="unused",
    aws_secret_access_key="unused",
)
client.meta.events.register("request-created.s3", catch)
rule = {"Status": "Enabled", "Filter": {"Prefix": ""}, "Expiration": {"Days": 1}}
try:
    client.put_bucket_lifecycle_configuration(Bucket="pots", LifecycleConfiguration={"Rules": [rule]})
except Caught as caught:
    headers = caught.args[0]
assert "Content-MD5" in headers
