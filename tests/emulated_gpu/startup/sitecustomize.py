"""Installs the emulated GPU in each library as soon as that has been imported."""

import sys
from importlib.machinery import PathFinder


def _driver():
    from emulated_gpu import driver

    return driver


INSTALLERS = {
    "torch": lambda module: _driver().install_in_torch(),
    "triton": lambda module: _driver().install_in_triton(),
    "specrun.subjects.context": lambda module: setattr(module.Context, "device", property(_host)),
    "specrun.pool.settings": lambda module: setattr(module, "torch_is_built_for", lambda: "cuda"),
}


def _host(context):
    return sys.modules["torch"].device("cpu")


class Installer:
    def find_spec(self, name, path, target=None):
        if name not in INSTALLERS or (spec := PathFinder.find_spec(name, path)) is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_install(module):
            execute(module)
            INSTALLERS[name](module)

        spec.loader.exec_module = execute_and_install
        return spec


sys.meta_path.insert(0, Installer())
