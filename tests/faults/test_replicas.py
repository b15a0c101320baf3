from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from runcast.services import auth
from runcast.store.database import Database
from tests.support.service import Service, Worker, expect, scaling_runs
from tests.support.waiting import eventually

PROMISED_S = 2


def test_two_replicas_and_two_workers_started_together_act_as_one(postgres_url):
    with ExitStack() as stack:
        # Pushed, not entered: entering would wait for each before starting the next.
        replicas = [stack.push(Service(postgres_url, "--no-worker")) for _ in range(2)]
        workers = [stack.push(Worker(postgres_url)) for _ in range(2)]
        for process in (*replicas, *workers):
            process.wait_ready()
        assert sum(process.log.count("migrated the database") for process in (*replicas, *workers)) == 1
        first, second = replicas

        def live_on_both(version):
            answers = (replica.client.get(f"{path}/predict?vms=3").json() for replica in replicas)
            return all(answer.get("model", {}).get("version") == version for answer in answers)

        path = first.declare({"vms": "nodes"}, scaling_runs())
        with ThreadPoolExecutor(6) as pool:
            assert sorted(pool.map(lambda replica: replica.train(path, "mlr"), replicas * 3)) == [1, 2, 3, 4, 5, 6]
        eventually(lambda: live_on_both(6), PROMISED_S)
        expect(second.client.put(f"{path}/live", json={"version": 2}))
        eventually(lambda: live_on_both(2), PROMISED_S)

        automatic = second.declare({"vms": "nodes"}, scaling_runs(), auto_train=True)
        eventually(lambda: expect(first.client.get(automatic))["live"])
        assert len(expect(first.client.get(f"{automatic}/trainings"))["items"]) == 1

        def answered_by_both(status):
            return all(replica.client.get(path, headers=headers).status_code == status for replica in replicas)

        db = stack.enter_context(closing(Database(postgres_url)))
        headers = {"Authorization": f"Bearer {auth.create_key(db, 'scheduler', 'read')}"}
        assert answered_by_both(200)
        auth.revoke_key(db, auth.list_keys(db)[0].id)
        eventually(lambda: answered_by_both(401), PROMISED_S)
