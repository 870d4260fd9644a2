package compat.bench;

import compat.Clients;
import compat.Locks;
import compat.TimestampLock;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.redisson.api.RBucket;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.springframework.data.redis.core.StringRedisTemplate;

/** A cycle of each kind and style, on clients that last as long as the JVM. */
final class Cycles {
    /** One cycle on one name. */
    interface Cycle {
        void run(Meter.Probe probe) throws InterruptedException;
    }

    private static final long LEASE_MILLIS = 30_000;
    private static final long TRY_WAIT_MILLIS = 50;
    /** Between two calls of {@code tryLock()}, which would otherwise only measure who asks most often. */
    private static final long TRY_PAUSE_MILLIS = 5;

    private final Map<String, RedissonClient> clients = new HashMap<>();
    private final Map<String, StringRedisTemplate> templates = new HashMap<>();

    /** A cycle for each of the job's names. */
    Cycle[] of(Job job) throws Exception {
        List<RedissonClient> servers = new ArrayList<>();
        for (String url : job.urls()) {
            servers.add(client(url, job.topology().equals("cluster-slave")));
        }
        Cycle[] cycles = new Cycle[job.nameCount()];
        for (int number = 0; number < cycles.length; number++) {
            cycles[number] = cycle(job, servers, job.prefix() + number);
        }
        return cycles;
    }

    private RedissonClient client(String url, boolean onReplicas) throws Exception {
        String key = url + " " + onReplicas;
        if (!clients.containsKey(key)) {
            clients.put(key, onReplicas ? Clients.connect(url, "listen=SLAVE") : Clients.connect(url));
        }
        return clients.get(key);
    }

    private Cycle cycle(Job job, List<RedissonClient> servers, String name) throws Exception {
        RedissonClient client = servers.get(0);
        switch (job.kind()) {
            case "semaphore" -> {
                var semaphore = client.getSemaphore(name);
                return probe -> {
                    semaphore.acquire();
                    probe.hold();
                    semaphore.release();
                };
            }
            case "expirable" -> {
                var semaphore = client.getPermitExpirableSemaphore(name);
                return probe -> {
                    String permit = semaphore.acquire();
                    probe.hold();
                    semaphore.release(permit);
                };
            }
            case "latch" -> {
                var latch = client.getCountDownLatch(name);
                return probe -> {
                    latch.trySetCount(1);
                    latch.countDown();
                    latch.await();
                    probe.hold();
                };
            }
            case "timestamp" -> {
                var redis = templates.computeIfAbsent(job.urls().get(0), TimestampLock::connect);
                var lock = new TimestampLock(redis, name, LEASE_MILLIS);
                return probe -> {
                    lock.lock();
                    probe.hold();
                    lock.unlock();
                };
            }
            case "multi" -> {
                RLock[] members = {client.getLock(name + ":0"), client.getLock(name + ":1"), client.getLock(name + ":2")};
                return cycle(Locks.combined("multi", members), job.style());
            }
            case "red" -> {
                RLock[] members = servers.stream().map(server -> server.getLock(name)).toArray(RLock[]::new);
                return cycle(Locks.combined("red", members), job.style());
            }
            default -> {
                RLock lock = Locks.lock(client, job.kind(), name);
                boolean isSale = job.style().equals("sale");
                return isSale ? sale(lock, client.getBucket(job.prefix() + "stock")) : cycle(lock, job.style());
            }
        }
    }

    private static Cycle sale(RLock lock, RBucket<String> stock) {
        return probe -> {
            lock.lockInterruptibly();
            probe.holdDuring(() -> stock.set(Long.toString(Long.parseLong(stock.get()) - 1)));
            lock.unlock();
        };
    }

    private static void holdAndUnlock(RLock lock, Meter.Probe probe) {
        probe.hold();
        lock.unlock();
    }

    private static Cycle cycle(RLock lock, String style) {
        return switch (style) {
            case "busy" -> probe -> {
                if (lock.tryLock()) {
                    throw new IllegalStateException("a lock that another process holds was granted");
                }
                probe.answered();
            };
            case "try-for" -> probe -> {
                if (lock.tryLock(TRY_WAIT_MILLIS, TimeUnit.MILLISECONDS)) {
                    holdAndUnlock(lock, probe);
                } else {
                    probe.refused();
                }
            };
            case "try" -> probe -> {
                probe.pause(TRY_PAUSE_MILLIS);
                if (lock.tryLock()) {
                    holdAndUnlock(lock, probe);
                } else {
                    probe.refused();
                }
            };
            case "reenter" -> probe -> {
                lock.lockInterruptibly();
                lock.lockInterruptibly();
                probe.hold();
                lock.unlock();
                lock.unlock();
            };
            default -> probe -> {
                lock.lockInterruptibly();
                holdAndUnlock(lock, probe);
            };
        };
    }
}
