"""The chart libraries as one script, which is built once and then kept in the user's cache."""

import re
import subprocess
import sys
from contextlib import suppress
from functools import cache

import platformdirs
import vl_convert

from polars_nmae.inputs.writing import atomic_write

_BUILD = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"


@cache
def vega() -> str:
    """Vega, Vega-Lite and Vega-Embed, safe inside a script element."""
    version = vl_convert.__version__  # type: ignore[attr-defined]
    path = platformdirs.user_cache_path("polars-nmae") / f"vega-{version}.js"
    try:
        script = path.read_bytes()
    except OSError:
        script = _built()
        with suppress(OSError), atomic_write(path) as stream:  # the home may be read-only
            stream.write(script)
    return re.sub(r"</(?=script)", r"<\\/", script.decode(), flags=re.IGNORECASE)


def _built() -> bytes:
    """In a process of its own, since the bundler aborts where virtual memory is limited."""
    # -P keeps files in the working folder from standing in for the library.
    done = subprocess.run([sys.executable, "-P", "-c", _BUILD], capture_output=True)
    if done.returncode:
        raise RuntimeError(
            "vl-convert could not bundle the chart libraries, as happens under `ulimit -v`; make "
            "one report without that limit, and later ones will use its bundle\n"
            + done.stderr.decode(errors="replace")[-500:]
        )
    return done.stdout
