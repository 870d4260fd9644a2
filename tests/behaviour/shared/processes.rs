//! The end of a process. Each test is also the program of its child.

use std::future::pending;

use crate::harness::{Child, Kind, LEASE, LONG, Orders, Suite, ms};

/// In the child, runs `main` and exits at once, as a program does. In the parent, checks the lock.
fn frees_it_at_once(test: &'static str, main: fn(Orders)) {
    if let Some(orders) = Orders::received() {
        main(orders);
        std::process::exit(0);
    }
    Suite::all().heavy().run(async move |case| {
        Child::start(case, module_path!(), test, LONG).wait();
        case.rival().cycle().await;
    });
}

#[test]
fn the_end_of_main_frees_a_guard() {
    #[tokio::main(flavor = "current_thread")]
    async fn program(orders: Orders) {
        let _taken = orders.connect().await.take().await;
        orders.ready();
    }
    frees_it_at_once("the_end_of_main_frees_a_guard", program);
}

#[test]
fn the_end_of_main_frees_a_tasks_guard_and_its_waiters() {
    #[tokio::main(worker_threads = 2)]
    async fn program(orders: Orders) {
        let subject = orders.connect().await;
        let taken = subject.take().await;
        tokio::spawn(async move {
            let _taken = taken;
            pending::<()>().await;
        });
        for _ in 0..3 {
            subject.spawn_waiter();
        }
        tokio::time::sleep(ms(5)).await;
        orders.ready();
    }
    frees_it_at_once("the_end_of_main_frees_a_tasks_guard_and_its_waiters", program);
}

#[test]
fn a_killed_process_frees_it_within_one_lease() {
    #[tokio::main(flavor = "current_thread")]
    async fn program(orders: Orders) {
        let _taken = orders.connect().await.take().await;
        orders.ready();
        pending::<()>().await;
    }
    if let Some(orders) = Orders::received() {
        return program(orders);
    }
    Suite::over(Kind::has_lease).on_one_server().run(async |case| {
        let test = "a_killed_process_frees_it_within_one_lease";
        let child = Child::start(case, module_path!(), test, LEASE);
        case.assert_taken().await;
        drop(child);
        tokio::time::sleep(LEASE + ms(200)).await;
        case.assert_free().await;
    });
}
