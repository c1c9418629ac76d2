// An app that uses the documented snippets. It does what each line of stdin says, and answers with a line.
import { createInterface } from "node:readline";
import { initializeApp } from "firebase/app";
import { connectAuthEmulator, getAuth, signInWithEmailAndPassword } from "firebase/auth";
import { connectFirestoreEmulator, getFirestore } from "firebase/firestore";
import { connectFunctionsEmulator, getFunctions } from "firebase/functions";

const [authUrl, firestoreUrl, functionUrl] = process.argv.slice(2).map((url) => new URL(url));
const unhandled = [];
process.on("unhandledRejection", (error) => unhandled.push(error.code ?? String(error)));

globalThis.REGION = "us-central1";
initializeApp({ projectId: process.env.GCLOUD_PROJECT, apiKey: "none" });
connectAuthEmulator(getAuth(), authUrl.origin, { disableWarnings: true });
connectFirestoreEmulator(getFirestore(), firestoreUrl.hostname, Number(firestoreUrl.port));
connectFunctionsEmulator(getFunctions(undefined, REGION), functionUrl.hostname, Number(functionUrl.port));
await import("./listen.mjs");

for await (const line of createInterface({ input: process.stdin })) {
  const [verb, ...words] = line.split(" ");
  if (verb === "sign-in") await signInWithEmailAndPassword(getAuth(), ...words);
  if (verb === "refresh") await import("./refresh.mjs");
  const token = await getAuth().currentUser?.getIdTokenResult();
  console.log(JSON.stringify({ customers: token?.claims.customerIds ?? null, signedIn: !!token, unhandled }));
}
process.exit();
