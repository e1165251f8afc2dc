"""What the engine can test. It is imported only where kernels run or compile."""
