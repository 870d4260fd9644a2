package compat.bench;

import java.util.List;
import java.util.Map;

/** The fields of the driver's {@code Job} and {@code Load} that matter to a JVM. */
record Job(
        List<String> urls,
        String prefix,
        String kind,
        String style,
        String topology,
        int workers,
        int names,
        double skew,
        long holdNanos) {

    static Job of(Map<String, Object> request) {
        Map<?, ?> load = (Map<?, ?>) request.get("load");
        return new Job(
                ((List<?>) request.get("urls")).stream().map(String::valueOf).toList(),
                (String) request.get("prefix"),
                (String) load.get("kind"),
                (String) load.get("style"),
                (String) load.get("topology"),
                (Integer) load.get("workers"),
                (Integer) load.get("names"),
                (Double) load.get("skew"),
                (Integer) load.get("hold_micros") * 1000L);
    }

    int nameCount() {
        return names == 0 ? workers : names;
    }

    boolean isExclusive() {
        return !kind.equals("read") && !kind.equals("latch");
    }
}
