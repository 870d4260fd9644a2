//! However the holder leaves, the lock is freed. No lease runs out in these tests.

use std::future::pending;

use redisson_lock::Result;
use tokio::sync::oneshot;

use crate::harness::{FOREVER, NO_WAIT, Suite, fails};

#[test]
fn an_early_return_frees_it() {
    Suite::all().run(async |case| {
        let job = async || -> Result<()> {
            let taken = case.subject().try_take(FOREVER).await?;
            case.rival().try_take(NO_WAIT).await?;
            taken.release().await
        };
        fails!(job().await, Busy);
        case.rival().cycle().await;
    });
}

#[test]
fn a_panic_frees_it() {
    Suite::all().run(async |case| {
        let subject = case.subject();
        let task = tokio::spawn(async move {
            let _taken = subject.take().await;
            std::panic::resume_unwind(Box::new("the job fails"))
        });
        assert!(task.await.is_err_and(|error| error.is_panic()));
        case.rival().cycle().await;
    });
}

#[test]
fn an_abort_frees_it() {
    Suite::all().run(async |case| {
        let taken = case.subject().take().await;
        let task = tokio::spawn(async move {
            let _taken = taken;
            pending::<()>().await;
        });
        case.assert_taken().await;
        task.abort();
        case.rival().cycle().await;
    });
}

#[test]
fn a_drop_on_a_thread_without_a_runtime_frees_it() {
    Suite::all().run(async |case| {
        let taken = case.subject().take().await;
        std::thread::spawn(move || drop(taken)).join().unwrap();
        case.rival().cycle().await;
    });
}

#[test]
fn a_run_that_panics_or_is_aborted_frees_it() {
    Suite::locks().run(async |case| {
        let lock = case.lock();
        let fail = async |_| std::panic::resume_unwind(Box::new("the job fails"));
        let task = tokio::spawn(async move { lock.run(fail).await });
        assert!(task.await.is_err_and(|error| error.is_panic()));
        case.rival().cycle().await;

        let (lock, (entered, inside)) = (case.lock(), oneshot::channel());
        let hang = async |hold| {
            entered.send(hold).unwrap();
            pending::<()>().await;
        };
        let task = tokio::spawn(async move { lock.run(hang).await });
        let hold = inside.await.unwrap();
        task.abort();
        case.rival().cycle().await;
        assert!(!hold.is_valid());
    });
}

#[test]
fn a_clone_of_the_hold_does_not_keep_it() {
    Suite::over(|kind| kind.has_lease()).run(async |case| {
        let taken = case.subject().take().await;
        let view = taken.hold().clone();
        drop(view.clone());
        assert!(view.is_valid() && view.is_held().await.unwrap());
        taken.release().await.unwrap();
        assert!(!view.is_valid() && !view.is_held().await.unwrap());
        fails!(view.extend(crate::harness::LONG).await, Lost);
        fails!(Err::<(), _>(view.lost().await), Lost);
        case.assert_free().await;
    });
}

#[test]
fn every_operation_survives_a_script_flush() {
    Suite::all().heavy().run(async |case| {
        let flush = || {
            case.site
                .ask_masters(&["SCRIPT", "FLUSH"])
                .for_each(|reply| assert_eq!(reply.text(), "OK"))
        };
        flush();
        let taken = case.subject().take().await;
        flush();
        case.assert_taken().await;
        let waiter = case.local_rival().spawn_waiter();
        case.until_waiting().await;
        flush();
        taken.release().await.unwrap();
        let next = waiter.await.unwrap().unwrap();
        flush();
        drop(next);
        case.rival().cycle().await;
    });
}
