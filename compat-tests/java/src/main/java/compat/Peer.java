package compat;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import org.redisson.api.RBucket;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.springframework.data.redis.core.StringRedisTemplate;

/**
 * A Java service that does what its standard input says, and ends when that closes.
 *
 * <p>A request is a line of tab-separated fields: an id, a thread's name, a verb and its arguments. Each thread
 * runs its requests in order. The reply is the id, {@code ok} or {@code threw}, and the result as text. What a
 * request makes is known afterwards by that request's id.
 */
public final class Peer {
    private final PrintStream out = new PrintStream(System.out, true, UTF_8);
    private final Map<String, ExecutorService> threads = new ConcurrentHashMap<>();
    private final Map<String, Thread> workers = new ConcurrentHashMap<>();
    private final Map<String, Object> objects = new ConcurrentHashMap<>();

    private Peer() {}

    public static void main(String[] args) throws IOException {
        // Exceptions reach the test in replies. The log would only add the noise of every shutdown.
        System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "off");
        Peer peer = new Peer();
        try {
            new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().forEach(peer::submit);
        } finally {
            Runtime.getRuntime().halt(0);
        }
    }

    private void submit(String line) {
        String[] fields = line.split("\t", -1);
        String id = fields[0];
        threads.computeIfAbsent(fields[1], this::newThread).execute(() -> {
            try {
                out.println(id + "\tok\t" + perform(id, fields[1], fields[2], from(fields, 3)));
            } catch (Exception | LinkageError e) {
                out.println(id + "\tthrew\t" + e.toString().replaceAll("\\R", " "));
            }
        });
    }

    private ExecutorService newThread(String name) {
        return Executors.newSingleThreadExecutor(work -> workers.compute(name, (_, _) -> new Thread(work)));
    }

    private Object perform(String id, String thread, String verb, String[] args) throws Exception {
        return switch (verb) {
            case "call" -> Calls.call(objects.get(args[0]), args[1], from(args, 2));
            case "count" -> count(client(args[0]).getBucket(args[1]), objects.get(args[2]), Integer.parseInt(args[3]));
            case "thread-id" -> Thread.currentThread().threadId();
            case "asleep" -> isAsleep(workers.get(args[0]));
            case "stack" -> Arrays.toString(workers.get(args[0]).getStackTrace());
            case "end-thread" -> threads.remove(thread).shutdownNow().size();
            default -> {
                objects.put(id, make(verb, args));
                yield id;
            }
        };
    }

    private Object make(String verb, String[] args) throws Exception {
        return switch (verb) {
            case "connect" -> Clients.connect(args[0], from(args, 1));
            case "get" -> Locks.any(client(args[0]), args[1], args[2]);
            case "group" -> Locks.group(client(args[0]), args[1], Arrays.stream(from(args, 2)).map(Locks::value).toList());
            case "combine" -> Locks.combined(args[0], Arrays.stream(from(args, 1)).map(objects::get).toArray(RLock[]::new));
            case "timestamp" -> {
                Object redis = objects.computeIfAbsent(args[0], TimestampLock::connect);
                yield new TimestampLock((StringRedisTemplate) redis, args[1], Long.parseLong(args[2]));
            }
            default -> throw new IllegalArgumentException("unknown verb " + verb);
        };
    }

    /** Adds to {@code counter} in two steps, which loses updates unless {@code lock} excludes. */
    private static int count(RBucket<String> counter, Object lock, int rounds) throws Exception {
        for (int round = 0; round < rounds; round++) {
            Calls.call(lock, "lock");
            // A plain read may be served by a replica that lags; this one goes to the master.
            String value = counter.getAndSet("-1000000");
            counter.set(Long.toString(Long.parseLong(value) + 1));
            Calls.call(lock, "unlock");
        }
        return rounds;
    }

    /** Whether the thread has subscribed, has been refused once more, and now waits for a message. */
    private static boolean isAsleep(Thread thread) {
        List<String> classes = Arrays.stream(thread.getStackTrace()).map(StackTraceElement::getClassName).toList();
        // It is also in these classes while it makes one, and before it has joined the queue of one.
        return classes.stream().anyMatch(name -> name.matches(".*\\.(Semaphore|ReclosableLatch)"))
                && classes.contains(LockSupport.class.getName());
    }

    private RedissonClient client(String id) {
        return (RedissonClient) objects.get(id);
    }

    private static String[] from(String[] fields, int start) {
        return Arrays.copyOfRange(fields, start, fields.length);
    }
}
