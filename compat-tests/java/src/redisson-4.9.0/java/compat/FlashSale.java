package compat;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import org.redisson.api.RBucket;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;

/**
 * The Java half of the demo. It says {@code ready}, starts at the next line of input, and says {@code sold} or
 * {@code refused} for each request.
 */
public final class FlashSale {
    private final RLock lock;
    private final RBucket<String> stock;

    private FlashSale(RedissonClient redisson) {
        lock = redisson.getLock("tickets:lock");
        stock = redisson.getBucket("tickets:stock");
    }

    private boolean buy() {
        lock.lock();
        try {
            return takeTicket();
        } finally {
            lock.unlock();
        }
    }

    private boolean takeTicket() {
        int left = Integer.parseInt(stock.get());
        if (left > 0) {
            stock.set(Integer.toString(left - 1));
        }
        return left > 0;
    }

    /** Takes the URL, the number of buyers, the requests of each, and whether to lock. */
    public static void main(String[] args) {
        // Redisson's threads would keep the JVM alive, hence the exits.
        try {
            var sale = new FlashSale(Clients.connect(args[0]));
            sale.open(Integer.parseInt(args[1]), Integer.parseInt(args[2]), Boolean.parseBoolean(args[3]));
            System.exit(0);
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    private void open(int buyers, int requests, boolean locked) throws Exception {
        List<Callable<Void>> crowd = new ArrayList<>();
        while (crowd.size() < buyers) {
            crowd.add(() -> {
                for (int request = 0; request < requests; request++) {
                    System.out.println((locked ? buy() : takeTicket()) ? "sold" : "refused");
                }
                return null;
            });
        }
        // Loads Redisson's classes now, so that Rust has no head start.
        lock.lock();
        stock.get();
        lock.unlock();
        System.out.println("ready");
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).readLine();
        for (var buyer : Executors.newFixedThreadPool(buyers).invokeAll(crowd)) {
            buyer.get();
        }
    }
}
