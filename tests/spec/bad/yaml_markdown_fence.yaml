```yaml
specrun: 1
```
