package compat;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletionException;
import java.util.concurrent.FutureTask;
import org.redisson.api.RFencedLock;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.client.RedisException;

/**
 * The history checker's Java contender. Arguments: Redisson's file, a seed, the lease in ms, the number of threads,
 * and the lock names, of which the last is the hot lock.
 *
 * <p>Redisson never tells a holder of a loss, so a hold is reported as valid only while that is certain: for one
 * lease from the start of the call, and up to any moment at which it asked Redis and was still the holder.
 */
public final class HistoryWorker {
    private final RedissonClient client;
    private final long lease;
    private final List<String> names;
    private volatile boolean finishing;

    private HistoryWorker(RedissonClient client, long lease, List<String> names) {
        this.client = client;
        this.lease = lease;
        this.names = names;
    }

    public static void main(String[] args) throws Exception {
        // Under faults Redisson logs a stack trace for each failed renewal.
        System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "off");
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> System.out.println("error " + error));
        List<String> names = List.of(args).subList(4, args.length);
        HistoryWorker worker = new HistoryWorker(connect(args[0]), Long.parseLong(args[2]), names);
        System.out.println("clock " + System.nanoTime());

        Random seeds = new Random(Long.parseLong(args[1]));
        List<FutureTask<Void>> contenders = new ArrayList<>();
        for (int number = 0; number < Integer.parseInt(args[3]); number++) {
            int role = number % 12;
            Random random = new Random(seeds.nextLong());
            contenders.add(start(new FutureTask<>(() -> worker.contend(role, random))));
        }
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).readLine();
        worker.finishing = true;
        for (FutureTask<Void> contender : contenders) {
            contender.get();
        }
        for (String name : names) {
            while (!worker.turnAsNewOwner(name, false, false, 0, 0)) {
                Thread.sleep(5);
            }
        }
        System.out.println("swept");
        Runtime.getRuntime().halt(0);
    }

    private static RedissonClient connect(String file) throws Exception {
        while (true) {
            try {
                return Clients.connect(file);
            } catch (RedisException | CompletionException serverIsDown) {
                Thread.sleep(200);
            }
        }
    }

    private static <T> FutureTask<T> start(FutureTask<T> task) {
        new Thread(task).start();
        return task;
    }

    /** Of every twelve threads, one holds for long, one waits for long, and the others are quick. */
    private Void contend(int role, Random random) throws Exception {
        while (!finishing) {
            boolean hot = role > 1 && random.nextInt(16) == 0;
            String name = names.get(hot ? names.size() - 1 : random.nextInt(names.size()));
            boolean shared = name.startsWith("rw-") && random.nextBoolean();
            long wait = role < 2 ? random.nextLong(lease / 2) : random.nextLong(2) * random.nextLong(20);
            long stay = random.nextLong(role == 0 ? 2 * lease : hot ? 3 : 20);
            if (!turnAsNewOwner(name, shared, random.nextInt(4) == 0, wait, stay)) {
                Thread.sleep(10);
            }
        }
        return null;
    }

    /** A new thread is a new owner, so that a late request of one hold cannot touch the next. */
    private boolean turnAsNewOwner(String name, boolean shared, boolean fixed, long wait, long stay) throws Exception {
        return start(new FutureTask<>(() -> turn(name, shared, fixed, wait, stay))).get();
    }

    private boolean turn(String name, boolean shared, boolean fixed, long wait, long stay) throws InterruptedException {
        RLock lock = lock(name, shared);
        try {
            long asked = System.nanoTime();
            Long token = acquire(lock, wait, fixed ? lease : -1);
            if (token == null) {
                return false;
            }
            long from = System.nanoTime();
            String owner = client.getId() + ":" + Thread.currentThread().threadId();
            // The same margin for Redis's clock as the Rust client's.
            long sure = asked + MILLISECONDS.toNanos(lease - lease / 100 - 2);
            String hold = String.join(" ", "held", name, owner, "java", shared ? "shared" : "exclusive")
                    + " " + asked + " " + from + " " + sure;
            for (long left = stay; ; left -= 50) {
                Thread.sleep(Math.min(left, 50));
                long time = System.nanoTime();
                if (time > sure && isStillHeld(lock)) {
                    sure = time;
                }
                boolean last = left <= 50 || time > sure;
                System.out.println(hold + " " + Math.min(time, sure) + " " + (last ? time : 0) + " " + token);
                if (last) {
                    break;
                }
            }
            lock.unlock();
            return true;
        } catch (RuntimeException failed) {
            // Besides its own exceptions, Redisson lets IllegalMonitorStateException and CompletionException out.
            return false;
        }
    }

    private static boolean isStillHeld(RLock lock) {
        try {
            return lock.isHeldByCurrentThread();
        } catch (RuntimeException unknown) {
            return false;
        }
    }

    /** Returns the token, 0 for a kind without one, or null if the lock is busy. */
    private static Long acquire(RLock lock, long wait, long lease) throws InterruptedException {
        if (lock instanceof RFencedLock fenced) {
            return fenced.tryLockAndGetToken(wait, lease, MILLISECONDS);
        }
        boolean granted = wait == 0 && lease < 0 ? lock.tryLock() : lock.tryLock(wait, lease, MILLISECONDS);
        return granted ? Long.valueOf(0) : null;
    }

    private RLock lock(String name, boolean shared) {
        return switch (name.substring(0, name.indexOf('-'))) {
            case "fair" -> client.getFairLock(name);
            case "fenced" -> client.getFencedLock(name);
            case "spin" -> client.getSpinLock(name);
            case "nonreentrant" -> client.getNonReentrantLock(name);
            case "nonreentrantfair" -> client.getNonReentrantFairLock(name);
            case "rw" -> shared ? client.getReadWriteLock(name).readLock() : client.getReadWriteLock(name).writeLock();
            default -> client.getLock(name);
        };
    }
}
