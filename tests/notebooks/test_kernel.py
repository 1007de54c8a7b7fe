"""What a notebook's kernel shows by itself."""

import pytest

pytestmark = pytest.mark.notebook


def test_progress_completion_and_help(tmp_path):
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(cwd=str(tmp_path))

    def shown(code):
        """Run code in the kernel, and return all that it displays."""
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=60)
        assert reply["content"]["status"] == "ok", reply["content"]
        return " ".join(
            str(message["content"].get("data", message["content"].get("text")))
            for message in messages
        )

    def completions(code):
        return client.complete(code, reply=True, timeout=60)["content"]["matches"]

    try:
        shown("import dscan, dscan.messages.meter as meter, numpy; meter.NOTEBOOK_SECONDS = 0, 0")
        shown("s = dscan.from_array(numpy.random.default_rng(0).integers(0, 3, (99, 50)), 'in')")
        assert "Scanning <progress" in shown("ld = dscan.ld(s)")
        assert "<progress" not in shown("ld = dscan.ld(s, progress=False)")
        assert "pheno_name=" in completions("dscan.epistasis(s, pheno_n")
        assert "statistic=" in completions("s.plot(statis")
        assert "min_r2" in shown("help(ld.filter)")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
