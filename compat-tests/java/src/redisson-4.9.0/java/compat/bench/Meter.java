package compat.bench;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.Phaser;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;

/** Runs a job's threads and measures them, by the same rules as the Rust worker's {@code meter.rs}. */
final class Meter {
    private static final int QUANTILES = 1000;
    private static final long SHORTEST_SLEEP_NANOS = 1_000_000;
    /** Threads that still wait this long after the window are interrupted. */
    private static final long DRAIN_NANOS = TimeUnit.SECONDS.toNanos(3);

    private final Job job;
    private final Cycles.Cycle[] cycles;
    private final double[] weights;
    private final AtomicIntegerArray inside;
    private final AtomicLong overlaps = new AtomicLong();
    private final AtomicLong errors = new AtomicLong();
    private final List<Probe> probes = new ArrayList<>();
    /** Threads that were already cycling would slow the start of the rest. */
    private final Phaser gate = new Phaser(1);

    private volatile boolean started;
    private volatile boolean stopped;
    private long opened;

    Meter(Job job, Cycles.Cycle[] cycles) {
        this.job = job;
        this.cycles = cycles;
        inside = new AtomicIntegerArray(cycles.length);
        weights = IntStream.rangeClosed(1, job.names()).mapToDouble(rank -> Math.pow(rank, -job.skew())).toArray();
        Arrays.parallelPrefix(weights, Double::sum);
    }

    void launch() {
        for (int worker = 0; worker < job.workers(); worker++) {
            probes.add(new Probe(worker));
        }
        probes.forEach(Thread::start);
        gate.arrive();
    }

    void start() {
        opened = System.nanoTime();
        started = true;
    }

    /** Returns the tally as JSON. */
    String stop() throws InterruptedException {
        stopped = true;
        long closed = System.nanoTime();
        for (Probe probe : probes) {
            TimeUnit.NANOSECONDS.timedJoin(probe, closed + DRAIN_NANOS - System.nanoTime());
        }
        probes.forEach(Thread::interrupt);
        for (Probe probe : probes) {
            // Redisson swallows an interrupt in places.
            for (probe.join(100); probe.isAlive(); probe.join(100)) {
                probes.forEach(Thread::interrupt);
            }
        }
        int[] waits = probes.stream().flatMapToInt(probe -> probe.waits.build()).sorted().toArray();
        int[] quantiles = IntStream.range(0, waits.length == 0 ? 0 : QUANTILES)
                .map(step -> waits[(int) ((2L * step + 1) * waits.length / (2 * QUANTILES))])
                .toArray();
        return "{\"seconds\":" + (closed - opened) / 1e9
                + ",\"cycles\":" + probes.stream().mapToLong(probe -> probe.count).sum()
                + ",\"refusals\":" + probes.stream().mapToLong(probe -> probe.refusals).sum()
                + ",\"errors\":" + errors + ",\"overlaps\":" + overlaps
                + ",\"samples\":" + waits.length + ",\"wait_micros\":" + Arrays.toString(quantiles) + "}";
    }

    /** One worker. */
    final class Probe extends Thread {
        private final SplittableRandom random;
        private final IntStream.Builder waits = IntStream.builder();
        private int name;
        private long began;
        private boolean wasRefused;
        private long count;
        private long refusals;

        Probe(int worker) {
            random = new SplittableRandom(worker);
            name = worker;
        }

        @Override
        public void run() {
            gate.awaitAdvance(0);
            while (!stopped) {
                if (weights.length > 0) {
                    int found = Arrays.binarySearch(weights, random.nextDouble(weights[weights.length - 1]));
                    name = found < 0 ? ~found : found;
                }
                began = System.nanoTime();
                wasRefused = false;
                try {
                    cycles[name].run(this);
                    if (started && !stopped) {
                        count += wasRefused ? 0 : 1;
                        refusals += wasRefused ? 1 : 0;
                    }
                } catch (InterruptedException | RuntimeException e) {
                    if (stopped) {
                        answered();
                    } else if (errors.getAndIncrement() == 0) {
                        System.err.println("Redisson threw " + e);
                    }
                }
            }
        }

        /** Ends the wait. */
        void answered() {
            if (started) {
                waits.add((int) ((System.nanoTime() - began) / 1000));
            }
        }

        /** Sleeps before a call, which is not part of the wait. */
        void pause(long millis) throws InterruptedException {
            Thread.sleep(millis);
            began = System.nanoTime();
        }

        /** Makes this call count as a refusal, and not as a cycle or a wait. */
        void refused() {
            wasRefused = true;
        }

        /** The critical section. */
        void hold() {
            holdDuring(this::passHoldTime);
        }

        /** A critical section that is {@code work} in place of a hold time. */
        void holdDuring(Runnable work) {
            answered();
            if (markInside(1) == 1) {
                overlaps.incrementAndGet();
            }
            try {
                work.run();
            } finally {
                markInside(0);
            }
        }

        private void passHoldTime() {
            if (job.holdNanos() > 0 && !stopped) {
                long end = System.nanoTime() + job.holdNanos();
                for (long left = job.holdNanos(); left > 0; left = end - System.nanoTime()) {
                    if (job.holdNanos() >= SHORTEST_SLEEP_NANOS) {
                        LockSupport.parkNanos(left);
                    } else {
                        Thread.onSpinWait();
                    }
                }
            }
        }

        private int markInside(int mark) {
            return job.isExclusive() ? inside.getAndSet(name, mark) : 0;
        }
    }
}
