"""Project pages, as PyPI, PyTorch's index and vLLM's each write them."""

import dataclasses
import hashlib
import html
import json

from support.wheels import Dist

JSON_TYPE = "application/vnd.pypi.simple.v1+json"


@dataclasses.dataclass
class Link:
    dist: Dist
    href: str
    uploaded: str | None = None
    yanked: bool | str = False
    hashed: bool = True
    sidecar: bool = True

    @property
    def metadata_sha256(self):
        return hashlib.sha256(self.dist.metadata).hexdigest()


@dataclasses.dataclass
class Page:
    """`style` is "simple", "pytorch" or "vllm". Only the first has JSON, sizes and times."""

    project: str
    style: str
    links: list[Link] = dataclasses.field(default_factory=list)
    comment: str = ""
    shows_comment: bool = True


def as_json(project, links):
    files = []
    for link in links:
        row = {
            "filename": link.dist.filename,
            "url": link.href,
            "hashes": {"sha256": link.dist.sha256} if link.hashed else {},
            "size": len(link.dist.content),
            "requires-python": link.dist.requires_python,
            "core-metadata": link.sidecar and {"sha256": link.metadata_sha256},
            "yanked": link.yanked,
        }
        files.append(row | ({"upload-time": link.uploaded} if link.uploaded else {}))
    versions = sorted({link.dist.version for link in links})
    page = {"meta": {"api-version": "1.1"}, "name": project, "versions": versions, "files": files}
    return json.dumps(page).encode()


def as_html(page, links):
    if page.style != "simple":
        links = sorted(links, key=lambda link: link.dist.filename)
    anchors = "".join(f"    {_anchor(page.style, link)}<br/>\n" for link in links)
    comment = f"<!-- {page.comment} -->\n" if page.comment and page.shows_comment else ""
    return (
        f"<!DOCTYPE html>\n<html>\n  <body>\n    <h1>Links for {page.project}</h1>\n"
        f"{anchors}  </body>\n</html>\n{comment}"
    ).encode()


def _anchor(style, link):
    attributes = {"href": link.href + (f"#sha256={link.dist.sha256}" if link.hashed else "")}
    if link.sidecar:
        attributes["data-dist-info-metadata"] = f"sha256={link.metadata_sha256}"
        attributes["data-core-metadata"] = f"sha256={link.metadata_sha256}"
    if link.uploaded:
        attributes["data-upload-time"] = link.uploaded
    if style == "simple" and link.dist.requires_python:
        attributes["data-requires-python"] = link.dist.requires_python
    if link.yanked:
        attributes["data-yanked"] = "" if link.yanked is True else link.yanked
    text = " ".join(f'{key}="{html.escape(value)}"' for key, value in attributes.items())
    return f"<a {text}>{html.escape(link.dist.filename)}</a>"
