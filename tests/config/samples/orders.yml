server:
  port: 8080
spring:
  profiles:
    active: prod
  data:
    redis:
      host: dev.internal
      port: 6380
      username: orders
      password: ${REDIS_PASSWORD:s3cret}
      timeout: 2500ms
      lettuce:
        pool:
          max-active: 8
---
spring:
  config:
    activate:
      on-profile: prod
  data.redis:
    host: prod.internal
    database: 3
    connectTimeout: 4s
