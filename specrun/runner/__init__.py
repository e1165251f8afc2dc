"""One case to one outcome. It is imported only where kernels run or compile."""
