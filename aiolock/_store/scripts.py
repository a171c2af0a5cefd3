"""Scripts, put together from Lua files.

A line `-- uses: a, b` stands for those files, unless the script has them already, and `-- gives:` lists what a file
offers to others. In a file's name, KIND is `mutex` or `shared`. Every script knows SHARED, CLUSTER and DB.
"""

import re
from functools import cache
from hashlib import sha1
from importlib.resources import files

from .._net.request import Script

_LIBRARY = files(__package__) / "lua"
_USES = re.compile(r"^-- uses: (.*)\n", re.MULTILINE)
_COMMENT = re.compile(r"^ *--.*\n", re.MULTILINE)


@cache
def load(name: str, package: str | None, shared: bool, cluster: bool, db: int) -> Script:
    """The files are looked for in `package`, and then in lua/."""
    folders, included = [files(package), _LIBRARY] if package else [_LIBRARY], set()

    def text_of(part: str) -> str:
        if (part := part.replace("KIND", "shared" if shared else "mutex")) in included:
            return ""
        included.add(part)
        text = next(file for each in folders if (file := each / f"{part}.lua").is_file()).read_text("utf-8")
        return _USES.sub(lambda line: "".join(map(text_of, line[1].split(", "))), text)

    prelude = f"local SHARED, CLUSTER, DB = {str(shared).lower()}, {str(cluster).lower()}, '{db}'\n"
    source = (prelude + _COMMENT.sub("", text_of(name))).encode()
    return Script(source, sha1(source, usedforsecurity=False).hexdigest().encode())
