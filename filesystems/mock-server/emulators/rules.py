"""What the real services insist on and their emulators do not."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from typing import Any
from urllib.parse import quote

import google_crc32c
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from proxy import Reply, Request, Service

PAGE = 3
GRANULE = 256 * 1024
AWS_KEYS = ("test-id", "test-secret")


class StrictGcs:
    """Adds paging, generation preconditions, chunk sizes and the checksum of an upload."""

    def __init__(self, emulator: Service) -> None:
        self.emulator = emulator
        self.upload_crcs: dict[str, int] = {}

    def __call__(self, request: Request) -> Reply:
        wanted = request.query.get("ifGenerationMatch")
        if wanted is not None and wanted != self.generation(request):
            return Reply(412)
        if request.method == "PUT" and request.body:
            return self.chunk(request)
        reply = self.emulator(request)
        if request.method == "GET" and request.path.endswith("/o") and reply.status == 200:
            return self.page(request, json.loads(reply.body))
        return reply

    def generation(self, request: Request) -> str:
        path = request.path[request.path.index("/storage/") :]
        if "name" in request.query:
            path += "/" + quote(request.query["name"], safe="")
        reply = self.emulator(Request("GET", path))
        return str(json.loads(reply.body)["generation"]) if reply.status == 200 else "0"

    def chunk(self, request: Request) -> Reply:
        session = request.query["upload_id"]
        is_last = not request.headers["content-range"].endswith("/*")
        crc = google_crc32c.extend(self.upload_crcs.get(session, 0), request.body)
        digest = base64.b64encode(crc.to_bytes(4, "big")).decode()
        if is_last and request.headers.get("x-goog-hash") != f"crc32c={digest}":
            return Reply(400, b"Provided CRC32C doesn't match calculated CRC32C")
        if not is_last and len(request.body) % GRANULE:
            return Reply(400, b"The chunk is not a multiple of 256 KiB")
        self.upload_crcs[session] = crc
        return self.emulator(request)

    @staticmethod
    def page(request: Request, listing: dict[str, list[Any]]) -> Reply:
        after = request.query.get("pageToken", "")
        names = [item["name"] for item in listing["items"]] + listing["prefixes"]
        names = sorted(name for name in names if name > after)
        page: dict[str, object] = {
            "items": [item for item in listing["items"] if item["name"] in names[:PAGE]],
            "prefixes": [prefix for prefix in listing["prefixes"] if prefix in names[:PAGE]],
        }
        if len(names) > PAGE:
            page["nextPageToken"] = names[PAGE - 1]
        return Reply(200, json.dumps(page).encode())


class StrictS3:
    """Checks each signature against botocore's, and each body against its hash. Pages are short."""

    def __init__(self, emulator: Service) -> None:
        self.emulator = emulator

    def __call__(self, request: Request) -> Reply:
        if not self.is_signed(request):
            return self.error(403, "SignatureDoesNotMatch")
        if request.headers["x-amz-content-sha256"] != hashlib.sha256(request.body).hexdigest():
            return self.error(400, "XAmzContentSHA256Mismatch")
        if "list-type" in request.query and "max-keys" not in request.query:
            request.target += f"&max-keys={PAGE}"
        return self.emulator(request)

    @staticmethod
    def is_signed(request: Request) -> bool:
        header = request.headers.get("authorization", "")
        claim = re.search(r"/([^/]+)/s3/.*SignedHeaders=([^,]+),\s*Signature=(\w+)", header)
        if not claim:
            return False
        region, names, signature = claim.groups()
        if any(name.startswith("x-amz-") and name not in names for name in request.headers):
            return False
        headers = {name: request.headers[name] for name in names.split(";")}
        message = AWSRequest(request.method, f"http://{headers['host']}{request.target}", headers)
        message.context["timestamp"] = headers["x-amz-date"]
        signer = S3SigV4Auth(Credentials(*AWS_KEYS), "s3", region)
        text = signer.string_to_sign(message, signer.canonical_request(message))
        return bool(signer.signature(text, message) == signature)

    @staticmethod
    def error(status: int, code: str) -> Reply:
        return Reply(status, f"<Error><Code>{code}</Code></Error>".encode())
