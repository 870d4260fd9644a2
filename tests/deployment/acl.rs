//! The ACLs in `docs/deployment.md` allow all that is needed, and nothing that is not.

use std::collections::BTreeSet;

use testkit::{Deployment, Options, Reply, Topology};

use crate::rig::config;
use crate::workout;

/// The rules in the manual's code block under the comment `# <title>`.
fn documented(title: &str) -> Vec<&'static str> {
    let (_, rest) = include_str!("../../docs/deployment.md")
        .split_once(&format!("\n# {title}\n"))
        .expect(title);
    let lines = rest.lines().take_while(|line| !line.is_empty() && !line.starts_with("```"));
    lines.flat_map(str::split_whitespace).collect()
}

fn deploy(topology: Topology, rules: &[&str]) -> Deployment {
    let redis = Deployment::start(topology, &Options::new().user("app", "secret", "resetchannels"));
    for node in redis.nodes() {
        let known = |rule: &&str| {
            node.version() >= (7, 0)
                || !["+spublish", "+ssubscribe", "+sunsubscribe"].contains(rule)
        };
        node.cmd(
            &["ACL", "SETUSER", "app"]
                .into_iter()
                .chain(rules.iter().copied().filter(known))
                .collect::<Vec<_>>(),
        );
        node.cmd(&["CONFIG", "RESETSTAT"]);
    }
    redis
}

/// What the user was denied, other than the questions that fred asks of a new connection.
fn denied(redis: &Deployment) -> BTreeSet<String> {
    let logs: Vec<Reply> =
        redis.nodes().iter().map(|node| node.cmd(&["ACL", "LOG", "128"])).collect();
    let fields = logs.iter().flat_map(Reply::items).flat_map(|entry| entry.items().chunks(2));
    let objects =
        fields.filter(|field| field[0].text() == "object").map(|field| field[1].text().to_owned());
    objects.filter(|object| !["client", "client|id", "info"].contains(&object.as_str())).collect()
}

fn unused<'a>(redis: &Deployment, rules: &[&'a str]) -> Vec<&'a str> {
    let commands = rules.iter().filter_map(|rule| rule.strip_prefix('+'));
    commands.filter(|command| redis.nodes().iter().all(|node| node.calls(command) == 0)).collect()
}

#[tokio::test]
async fn the_smallest_acl_serves_get_lock() {
    let rules = documented("get_lock");
    let redis = deploy(Topology::Single, &rules);
    workout::plain_lock(&redis, config(&redis.url())).await;
    workout::recovery(&redis).await;
    assert_eq!(denied(&redis), BTreeSet::new());
    assert_eq!(unused(&redis, &rules), [""; 0]);
}

#[tokio::test]
async fn the_acl_for_every_kind_has_each_command_of_the_scripts() {
    let rules =
        [documented("get_lock"), documented("every other kind"), documented("a cluster")].concat();
    let mut used = BTreeSet::new();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/lua")).unwrap() {
        let source = std::fs::read_to_string(file.unwrap().path()).unwrap();
        for call in ["call('", "try('"] {
            used.extend(
                source.split(call).skip(1).map(|rest| rest.split('\'').next().unwrap().to_owned()),
            );
        }
    }
    let sent = [
        "eval",
        "evalsha",
        "ping",
        "subscribe",
        "unsubscribe",
        "cluster",
        "asking",
        "ssubscribe",
        "sunsubscribe",
    ];
    used.extend(sent.map(String::from));
    let granted =
        rules.iter().filter_map(|rule| Some(rule.strip_prefix('+')?.split('|').next()?.to_owned()));
    assert_eq!(granted.collect::<BTreeSet<_>>(), used);
}

#[tokio::test]
async fn the_acl_for_every_kind_serves_them_on_one_server() {
    let redis = deploy(
        Topology::Single,
        &[documented("get_lock"), documented("every other kind")].concat(),
    );
    workout::everything(&redis, config(&redis.url())).await;
    assert_eq!(denied(&redis), BTreeSet::new());
}

#[tokio::test]
async fn the_acl_for_a_cluster_serves_it() {
    let rules = ["get_lock", "every other kind", "replicas", "a cluster"].map(documented).concat();
    let redis = deploy(Topology::Cluster { replicas: 1 }, &rules);
    let migration = redis.begin_migration(&crate::rig::Kind::Plain.name("app:job"));
    workout::everything(&redis, config(&redis.url())).await;
    migration.finish();
    assert_eq!(denied(&redis), BTreeSet::new());
    assert_eq!(unused(&redis, &["+wait", "+asking"]), [""; 0]);
}

#[tokio::test]
async fn the_acl_for_sentinels_serves_them() {
    let redis = Deployment::start(
        Topology::Sentinel { replicas: 1 },
        &Options::new().sentinel_user("app", "secret"),
    );
    for sentinel in redis.sentinels() {
        sentinel.cmd(
            &[vec!["ACL", "SETUSER", "app", "-@all"], documented("on the sentinels")].concat(),
        );
    }
    redis.failover("");
    workout::plain_lock(&redis, config(&redis.url())).await;
}
