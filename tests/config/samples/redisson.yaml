# The order service's Redis.
---
sentinelServersConfig:
  idleConnectionTimeout: 10000
  connectTimeout: 4000
  timeout: 2500
  retryAttempts: 4
  retryDelay: !<org.redisson.config.EqualJitterDelay> {baseDelay: PT1S, maxDelay: PT2S}
  password: "s3cret"
  username: orders
  clientName: null
  loadBalancer: !<org.redisson.connection.balancer.RoundRobinLoadBalancer> {}
  nameMapper: !<org.redisson.api.DefaultNameMapper> {}
  natMapper: !<org.redisson.api.DefaultNatMapper> {}
  credentialsResolver: !<org.redisson.client.DefaultCredentialsResolver> {}
  readMode: "SLAVE"
  sentinelAddresses:
    - "redis://${SENTINEL_HOST:-s1.internal}:26379"
    - "redis://s2.internal:26380"
  masterName: "main"
  database: 3
threads: 16
codec: !!org.redisson.codec.Kryo5Codec {}
lockWatchdogTimeout: 20000
checkLockSyncedSlaves: false
