"""Makes this Python see the emulated GPU."""

from emulated_gpu import driver

driver.install()
