package compat;

import java.net.URI;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;

/** The hand-written lock of services that predate Redisson: a string whose value is its expiry in epoch ms. */
public final class TimestampLock {
    private final StringRedisTemplate redis;
    private final String name;
    private final long leaseMillis;
    private final ThreadLocal<String> written = new ThreadLocal<>();

    public TimestampLock(StringRedisTemplate redis, String name, long leaseMillis) {
        this.redis = redis;
        this.name = name;
        this.leaseMillis = leaseMillis;
    }

    /** A template on the single server at {@code url}. */
    public static StringRedisTemplate connect(String url) {
        URI server = URI.create(url);
        var connections = new JedisConnectionFactory(new RedisStandaloneConfiguration(server.getHost(), server.getPort()));
        connections.afterPropertiesSet();
        return new StringRedisTemplate(connections);
    }

    public boolean tryLock() {
        String expiry = Long.toString(System.currentTimeMillis() + leaseMillis);
        written.set(expiry);
        if (redis.opsForValue().setIfAbsent(name, expiry)) {
            return true;
        }
        String seen = redis.opsForValue().get(name);
        return seen != null
                && Long.parseLong(seen) < System.currentTimeMillis()
                && seen.equals(redis.opsForValue().getAndSet(name, expiry));
    }

    public void lock() throws InterruptedException {
        while (!tryLock()) {
            Thread.sleep(5);
        }
    }

    public void unlock() {
        if (written.get().equals(redis.opsForValue().get(name))) {
            redis.delete(name);
        }
    }
}
